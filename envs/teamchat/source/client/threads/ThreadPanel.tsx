import { api } from "../lib/api";
import { formatCount } from "../lib/format";
import { navigate } from "../lib/router";
import { Composer } from "../messages/Composer";
import { MessageItem } from "../messages/MessageItem";
import { canWrite, findMessage, repliesTo } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";
import { IconButton } from "../ui/IconButton";
import { FollowButton } from "./FollowButton";

interface Props {
  channel: Channel;
  threadId: number;
}

export function ThreadPanel({ channel, threadId }: Props) {
  const workspace = useWorkspace();
  const parent = findMessage(workspace, threadId);
  const replies = repliesTo(workspace, threadId);

  function handleClose() {
    navigate(`/channels/${channel.id}`);
  }

  function handleReply(text: string) {
    return api("POST", `/messages/${threadId}/replies`, { text });
  }

  return (
    <aside className="thread" aria-label="Thread">
      <header className="page-header">
        <h2 className="grow">Thread</h2>
        {parent && <FollowButton threadId={threadId} />}
        <IconButton icon="close" label="Close thread" onClick={handleClose} />
      </header>
      {parent ? (
        <div className="scroller">
          <ul aria-label="Original message">
            <MessageItem message={parent} place="thread" />
          </ul>
          <h3 className="divider">
            {formatCount(replies.length, "reply", "replies")}
          </h3>
          <ul aria-label="Replies">
            {replies.map((reply) => (
              <MessageItem key={reply.id} message={reply} place="thread" />
            ))}
          </ul>
        </div>
      ) : (
        <p className="empty">This thread no longer exists.</p>
      )}
      {parent && canWrite(workspace, channel.id) && (
        <Composer
          channelId={channel.id}
          label="Reply"
          submitLabel="Send reply"
          onSend={handleReply}
        />
      )}
    </aside>
  );
}
