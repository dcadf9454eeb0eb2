import type { ReactNode } from "react";
import { formatDate } from "../lib/format";
import { findChannel, findMessage, getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import { RichText } from "./RichText";

interface Props {
  messageId: number;
  children?: ReactNode;
}

/** A message shown outside its conversation. */
export function MessageCard({ messageId, children }: Props) {
  const workspace = useWorkspace();
  const message = findMessage(workspace, messageId);
  if (!message) {
    return null;
  }
  const channel = findChannel(workspace, message.channelId);

  return (
    <li className="card">
      <div className="byline">
        <strong>{getUser(workspace, message.authorId).name}</strong>
        <span className="muted">{`#${channel?.name} · ${formatDate(message.date)}`}</span>
      </div>
      <RichText text={message.text} />
      {children}
    </li>
  );
}
