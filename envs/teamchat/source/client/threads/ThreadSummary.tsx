import { formatCount } from "../lib/format";
import { repliesTo } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Message } from "../types";
import { Link } from "../ui/Link";

export function ThreadSummary({ message }: { message: Message }) {
  const replies = repliesTo(useWorkspace(), message.id);
  const threads = `/channels/${message.channelId}/threads`;

  if (message.parentId !== null) {
    return (
      <p className="summary">
        <Link to={`${threads}/${message.parentId}`}>Replied in a thread</Link>
      </p>
    );
  }
  if (replies.length > 0) {
    return (
      <p className="summary">
        <Link to={`${threads}/${message.id}`}>
          {formatCount(replies.length, "reply", "replies")}
        </Link>
      </p>
    );
  }
  return null;
}
