import { api } from "../lib/api";
import { report } from "../lib/toast";
import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";

export function ArchivedBanner({ channel }: { channel: Channel }) {
  const { userId } = useWorkspace();

  function handleRestore() {
    report(
      api("DELETE", `/channels/${channel.id}/archive`),
      `Restored #${channel.name}`,
    );
  }

  return (
    <div className="banner">
      <p>This channel is archived and read-only.</p>
      {channel.creatorId === userId && (
        <button onClick={handleRestore}>Restore channel</button>
      )}
    </div>
  );
}
