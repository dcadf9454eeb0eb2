import { api } from "../lib/api";
import { report } from "../lib/toast";
import { isStarred } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";
import { IconButton } from "../ui/IconButton";

export function StarButton({ channel }: { channel: Channel }) {
  const workspace = useWorkspace();

  function handleStar() {
    report(
      api("PUT", `/channels/${channel.id}/star`),
      `Starred #${channel.name}`,
    );
  }

  function handleUnstar() {
    report(
      api("DELETE", `/channels/${channel.id}/star`),
      `Removed the star from #${channel.name}`,
    );
  }

  if (isStarred(workspace, channel.id)) {
    return (
      <IconButton
        icon="star"
        label="Unstar channel"
        active
        onClick={handleUnstar}
      />
    );
  }
  return <IconButton icon="star" label="Star channel" onClick={handleStar} />;
}
