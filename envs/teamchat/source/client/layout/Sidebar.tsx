import { useState } from "react";
import { CreateChannelDialog } from "../channels/CreateChannelDialog";
import { canWrite, isStarred } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import { IconButton } from "../ui/IconButton";
import { Link } from "../ui/Link";
import { ChannelLinks } from "./ChannelLinks";

export function Sidebar() {
  const workspace = useWorkspace();
  const [creating, setCreating] = useState(false);
  const joined = workspace.channels.filter((channel) =>
    canWrite(workspace, channel.id),
  );
  const starred = joined.filter((channel) => isStarred(workspace, channel.id));
  const others = joined.filter((channel) => !starred.includes(channel));

  function handleCreate() {
    setCreating(true);
  }

  return (
    <nav aria-label="Workspace">
      <ul>
        {workspace.follows.length > 0 && (
          <li>
            <Link to="/threads">Threads</Link>
          </li>
        )}
        <li>
          <Link to="/mentions">Mentions</Link>
        </li>
        {workspace.saved.length > 0 && (
          <li>
            <Link to="/saved">Saved items</Link>
          </li>
        )}
        <li>
          <Link to="/channels">Browse channels</Link>
        </li>
      </ul>
      {starred.length > 0 && (
        <>
          <div className="nav-heading">
            <h2>Starred</h2>
          </div>
          <ChannelLinks label="Starred channels" channels={starred} />
        </>
      )}
      <div className="nav-heading">
        <h2>Channels</h2>
        <IconButton icon="plus" label="New channel" onClick={handleCreate} />
      </div>
      <ChannelLinks label="Your channels" channels={others} />
      {creating && <CreateChannelDialog onClose={() => setCreating(false)} />}
    </nav>
  );
}
