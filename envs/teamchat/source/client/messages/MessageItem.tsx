import { useEffect, useRef, useState } from "react";
import { Attachment } from "../files/Attachment";
import { formatDate } from "../lib/format";
import { useQueryParam } from "../lib/router";
import { PinLabel } from "../pins/PinLabel";
import { PollCard } from "../polls/PollCard";
import { ReactionBar } from "../reactions/ReactionBar";
import { getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import { ThreadSummary } from "../threads/ThreadSummary";
import type { Message } from "../types";
import { Avatar } from "../ui/Avatar";
import { MessageActions } from "./MessageActions";
import { MessageEditor } from "./MessageEditor";
import { RichText } from "./RichText";

interface Props {
  message: Message;
  place: "channel" | "thread";
}

export function MessageItem({ message, place }: Props) {
  const author = getUser(useWorkspace(), message.authorId);
  const [editing, setEditing] = useState(false);
  const linked = useQueryParam("message") === String(message.id);
  const ref = useRef<HTMLLIElement>(null);

  useEffect(() => {
    if (linked) {
      ref.current?.scrollIntoView({ block: "center" });
    }
  }, [linked]);

  function handleEdit() {
    setEditing(true);
  }

  return (
    <li ref={ref} className="message" aria-current={linked || undefined}>
      <Avatar user={author} />
      <div className="message-body">
        <div className="byline">
          <strong>{author.name}</strong>
          {author.bot && <span className="tag">Bot</span>}
          <span className="muted">{formatDate(message.date)}</span>
          {message.edited && <span className="muted">(edited)</span>}
          {linked && <span className="tag">Linked message</span>}
          {message.pin && <PinLabel pin={message.pin} />}
        </div>
        {editing ? (
          <MessageEditor message={message} onClose={() => setEditing(false)} />
        ) : (
          <RichText text={message.text} />
        )}
        {message.file && <Attachment file={message.file} />}
        {message.poll && <PollCard message={message} poll={message.poll} />}
        {message.reactions.length > 0 && <ReactionBar message={message} />}
        {place === "channel" && <ThreadSummary message={message} />}
      </div>
      <MessageActions message={message} place={place} onEdit={handleEdit} />
    </li>
  );
}
