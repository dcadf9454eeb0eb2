import { api } from "../lib/api";
import { Field } from "../ui/Field";
import { Form, type FormValues } from "../ui/Form";
import { Link } from "../ui/Link";

export function SignInForm({ onSignedIn }: { onSignedIn: () => void }) {
  async function handleSignIn({ username, password }: FormValues) {
    await api("POST", "/session", { username, password });
    onSignedIn();
  }

  return (
    <>
      <h1>Welcome back</h1>
      <Form submitLabel="Sign in" onSubmit={handleSignIn}>
        <Field label="Username" name="username" />
        <Field label="Password" name="password" type="password" />
      </Form>
      <p className="muted">
        New here? <Link to="/join">Create an account</Link>
      </p>
    </>
  );
}
