import { api } from "../lib/api";
import { report } from "../lib/toast";
import { canWrite } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Message, Reaction } from "../types";
import { EMOJI } from "./emoji";

function groupByEmoji(reactions: Reaction[]): [string, number[]][] {
  const groups = new Map<string, number[]>();
  for (const { emoji, userId } of reactions) {
    groups.set(emoji, [...(groups.get(emoji) ?? []), userId]);
  }
  return [...groups];
}

export function ReactionBar({ message }: { message: Message }) {
  const workspace = useWorkspace();
  const path = `/messages/${message.id}/reactions`;

  function handleToggle(emoji: string, reacted: boolean) {
    if (reacted) {
      report(api("DELETE", `${path}?emoji=${emoji}`));
    } else {
      report(api("POST", path, { emoji }));
    }
  }

  return (
    <div className="row reactions" role="group" aria-label="Reactions">
      {groupByEmoji(message.reactions).map(([emoji, userIds]) => {
        const reacted = userIds.includes(workspace.userId);
        return (
          <button
            key={emoji}
            aria-label={`${EMOJI[emoji].label}: ${userIds.length}`}
            aria-pressed={reacted}
            disabled={!canWrite(workspace, message.channelId)}
            onClick={() => handleToggle(emoji, reacted)}
          >{`${EMOJI[emoji].symbol} ${userIds.length}`}</button>
        );
      })}
    </div>
  );
}
