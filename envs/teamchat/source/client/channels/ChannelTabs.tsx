import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";
import { Link } from "../ui/Link";

export function ChannelTabs({
  channel,
  tab,
}: {
  channel: Channel;
  tab: string;
}) {
  const messages = useWorkspace().messages.filter(
    (message) => message.channelId === channel.id,
  );
  const base = `/channels/${channel.id}`;
  const showPins = tab === "pins" || messages.some((message) => message.pin);
  const showFiles = tab === "files" || messages.some((message) => message.file);

  return (
    <nav className="tabs" aria-label="Channel sections">
      <Link to={base} current={tab === "messages"}>
        Messages
      </Link>
      {showPins && <Link to={`${base}/pins`}>Pins</Link>}
      {showFiles && <Link to={`${base}/files`}>Files</Link>}
      <Link to={`${base}/members`}>Members</Link>
    </nav>
  );
}
