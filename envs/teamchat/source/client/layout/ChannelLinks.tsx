import { usePath } from "../lib/router";
import type { Channel } from "../types";
import { Link } from "../ui/Link";

interface Props {
  label: string;
  channels: Channel[];
}

export function ChannelLinks({ label, channels }: Props) {
  const path = usePath();
  const sorted = channels.toSorted((a, b) => a.name.localeCompare(b.name));

  function isOpen(channel: Channel) {
    return path === "/"
      ? channel.isDefault
      : `${path}/`.startsWith(`/channels/${channel.id}/`);
  }

  return (
    <ul aria-label={label}>
      {sorted.map((channel) => (
        <li key={channel.id}>
          <Link
            to={`/channels/${channel.id}`}
            current={isOpen(channel)}
          >{`#${channel.name}`}</Link>
        </li>
      ))}
    </ul>
  );
}
