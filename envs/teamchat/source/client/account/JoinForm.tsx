import { api } from "../lib/api";
import { Field } from "../ui/Field";
import { Form, type FormValues } from "../ui/Form";
import { Link } from "../ui/Link";

export function JoinForm({ onJoined }: { onJoined: () => void }) {
  async function handleJoin({ name, username, password }: FormValues) {
    await api("POST", "/users", { name, username, password });
    onJoined();
  }

  return (
    <>
      <h1>Join your team</h1>
      <Form submitLabel="Join workspace" onSubmit={handleJoin}>
        <Field label="Display name" name="name" />
        <Field label="Username" name="username" />
        <Field label="Password" name="password" type="password" />
      </Form>
      <p className="muted">
        Already a member? <Link to="/sign-in">Sign in instead</Link>
      </p>
    </>
  );
}
