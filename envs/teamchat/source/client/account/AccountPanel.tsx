import { useState } from "react";
import { api } from "../lib/api";
import { report } from "../lib/toast";
import { getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import { Avatar } from "../ui/Avatar";
import { StatusDialog } from "./StatusDialog";
import { StatusLine } from "./StatusLine";

export function AccountPanel({ onSignedOut }: { onSignedOut: () => void }) {
  const workspace = useWorkspace();
  const user = getUser(workspace, workspace.userId);
  const [editingStatus, setEditingStatus] = useState(false);

  function handleEditStatus() {
    setEditingStatus(true);
  }

  async function handleSignOut() {
    if (await report(api("DELETE", "/session"))) {
      onSignedOut();
    }
  }

  return (
    <section className="account" aria-label="Your account">
      <div className="row">
        <Avatar user={user} />
        <div>
          <strong>{user.name}</strong>
          <p>{`@${user.username}`}</p>
        </div>
      </div>
      {user.status && <StatusLine status={user.status} />}
      <div className="row">
        <button onClick={handleEditStatus}>Set status</button>
        <button onClick={handleSignOut}>Sign out</button>
      </div>
      {editingStatus && (
        <StatusDialog
          status={user.status}
          onClose={() => setEditingStatus(false)}
        />
      )}
    </section>
  );
}
