import { useEffect, useState } from "react";
import { AuthScreen } from "./account/AuthScreen";
import { Shell } from "./layout/Shell";
import { api } from "./lib/api";
import { navigate } from "./lib/router";
import { WorkspaceProvider } from "./state/workspace";

export function App() {
  const [signedIn, setSignedIn] = useState<boolean | null>(null);

  useEffect(() => {
    api<{ signedIn: boolean }>("GET", "/session").then(
      (session) => setSignedIn(session.signedIn),
      () => setSignedIn(false),
    );
  }, []);

  function handleSignedIn() {
    navigate("/");
    setSignedIn(true);
  }

  function handleSignedOut() {
    navigate("/sign-in");
    setSignedIn(false);
  }

  if (signedIn === null) {
    return <p className="empty">Loading…</p>;
  }
  if (!signedIn) {
    return <AuthScreen onSignedIn={handleSignedIn} />;
  }
  return (
    <WorkspaceProvider>
      <Shell onSignedOut={handleSignedOut} />
    </WorkspaceProvider>
  );
}
