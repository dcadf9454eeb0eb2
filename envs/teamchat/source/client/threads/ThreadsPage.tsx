import { formatCount } from "../lib/format";
import { useResource } from "../lib/useResource";
import { MessageCard } from "../messages/MessageCard";
import { CardList } from "../ui/CardList";
import { Page } from "../ui/Page";
import { FollowButton } from "./FollowButton";

interface FollowedThread {
  messageId: number;
  replyCount: number;
  latestText: string | null;
}

function describeActivity(thread: FollowedThread): string {
  const count = formatCount(thread.replyCount, "reply", "replies");
  return thread.latestText ? `${count} · Latest: ${thread.latestText}` : count;
}

export function ThreadsPage() {
  const threads = useResource<FollowedThread[]>("/threads");
  return (
    <Page title="Threads">
      <CardList
        label="Followed threads"
        items={threads}
        empty="You are not following any threads."
      >
        {(thread) => (
          <MessageCard key={thread.messageId} messageId={thread.messageId}>
            <div className="row spread">
              <p className="muted">{describeActivity(thread)}</p>
              <FollowButton threadId={thread.messageId} />
            </div>
          </MessageCard>
        )}
      </CardList>
    </Page>
  );
}
