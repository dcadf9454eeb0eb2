import { useWorkspace } from "../state/workspace";

export function Mention({ username }: { username: string }) {
  const { users, userId } = useWorkspace();
  const user = users.find(
    (candidate) => candidate.username === username.toLowerCase(),
  );
  if (!user) {
    return `@${username}`;
  }
  return (
    <mark
      className={user.id === userId ? "mention own" : "mention"}
    >{`@${user.name}`}</mark>
  );
}
