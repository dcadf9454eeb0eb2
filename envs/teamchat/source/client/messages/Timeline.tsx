import { useLayoutEffect, useRef } from "react";
import { useQueryParam } from "../lib/router";
import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";
import { MessageItem } from "./MessageItem";
import { Notice } from "./Notice";

export function Timeline({ channel }: { channel: Channel }) {
  const messages = useWorkspace().messages.filter(
    (message) => message.channelId === channel.id && message.inChannel,
  );
  const linkedId = useQueryParam("message");
  const scroller = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    if (linkedId === null) {
      scroller.current?.scrollTo(0, scroller.current.scrollHeight);
    }
  }, [messages.length, linkedId]);

  return (
    <div className="scroller" ref={scroller}>
      <p className="intro">{`This is the very beginning of #${channel.name}.`}</p>
      <ul aria-label="Conversation">
        {messages.map((message) =>
          message.kind === "notice" ? (
            <Notice key={message.id} message={message} />
          ) : (
            <MessageItem key={message.id} message={message} place="channel" />
          ),
        )}
      </ul>
    </div>
  );
}
