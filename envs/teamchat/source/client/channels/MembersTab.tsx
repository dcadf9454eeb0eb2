import { useState } from "react";
import { formatCount } from "../lib/format";
import { canWrite, getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";
import { Avatar } from "../ui/Avatar";
import { CardList } from "../ui/CardList";
import { InviteDialog } from "./InviteDialog";

export function MembersTab({ channel }: { channel: Channel }) {
  const workspace = useWorkspace();
  const [inviting, setInviting] = useState(false);
  const members = channel.memberIds
    .map((id) => getUser(workspace, id))
    .sort((a, b) => a.name.localeCompare(b.name));
  const canInvite =
    canWrite(workspace, channel.id) && members.length < workspace.users.length;

  function handleInvite() {
    setInviting(true);
  }

  return (
    <>
      <div className="section-heading">
        <h2>{formatCount(members.length, "member")}</h2>
        {canInvite && <button onClick={handleInvite}>Add people</button>}
      </div>
      <CardList
        label="Channel members"
        items={members}
        empty="Everyone has left."
      >
        {(user) => (
          <li key={user.id} className="card row">
            <Avatar user={user} />
            <strong>{user.name}</strong>
            <span className="muted">{`@${user.username}`}</span>
            {user.id === channel.creatorId && (
              <span className="tag">Creator</span>
            )}
            {user.status && <span className="muted">{user.status.text}</span>}
          </li>
        )}
      </CardList>
      {inviting && (
        <InviteDialog channel={channel} onClose={() => setInviting(false)} />
      )}
    </>
  );
}
