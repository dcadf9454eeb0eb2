import { api } from "../lib/api";
import { report } from "../lib/toast";
import { useWorkspace } from "../state/workspace";

export function FollowButton({ threadId }: { threadId: number }) {
  const { follows } = useWorkspace();

  function handleFollow() {
    report(
      api("PUT", `/messages/${threadId}/follow`),
      "You are following this thread",
    );
  }

  function handleUnfollow() {
    report(
      api("DELETE", `/messages/${threadId}/follow`),
      "You stopped following the thread",
    );
  }

  if (follows.some((follow) => follow.messageId === threadId)) {
    return <button onClick={handleUnfollow}>Unfollow</button>;
  }
  return <button onClick={handleFollow}>Follow</button>;
}
