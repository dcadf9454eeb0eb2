import { getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Message } from "../types";

export function Notice({ message }: { message: Message }) {
  const author = getUser(useWorkspace(), message.authorId);
  return <li className="notice">{`${author.name} ${message.text}`}</li>;
}
