import { usePath } from "../lib/router";
import { JoinForm } from "./JoinForm";
import { SignInForm } from "./SignInForm";

export function AuthScreen({ onSignedIn }: { onSignedIn: () => void }) {
  const path = usePath();
  return (
    <main className="auth">
      <div className="auth-card">
        <p className="brand">Teamchat</p>
        {path === "/sign-in" ? (
          <SignInForm onSignedIn={onSignedIn} />
        ) : (
          <JoinForm onJoined={onSignedIn} />
        )}
      </div>
    </main>
  );
}
