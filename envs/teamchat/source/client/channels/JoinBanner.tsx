import { api } from "../lib/api";
import { report } from "../lib/toast";
import type { Channel } from "../types";

export function JoinBanner({ channel }: { channel: Channel }) {
  function handleJoin() {
    report(
      api("PUT", `/channels/${channel.id}/membership`),
      `You joined #${channel.name}`,
    );
  }

  return (
    <div className="banner">
      <p>{`You are not a member of #${channel.name}.`}</p>
      <button className="primary" onClick={handleJoin}>
        Join channel
      </button>
    </div>
  );
}
