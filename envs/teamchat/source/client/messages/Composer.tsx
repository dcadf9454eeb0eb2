import {
  useRef,
  useState,
  type ChangeEvent,
  type ReactNode,
  type SyntheticEvent,
} from "react";
import { report } from "../lib/toast";
import { MentionSuggestions } from "../mentions/MentionSuggestions";

const PARTIAL_MENTION = /\B@(\w*)$/;

interface Props {
  channelId: number;
  label: string;
  submitLabel: string;
  onSend: (text: string) => Promise<unknown>;
  children?: ReactNode;
}

export function Composer({
  channelId,
  label,
  submitLabel,
  onSend,
  children,
}: Props) {
  const [draft, setDraft] = useState("");
  const input = useRef<HTMLInputElement>(null);
  const queue = useRef<Promise<unknown>>(Promise.resolve());
  const mention = PARTIAL_MENTION.exec(draft);

  function handleChange(event: ChangeEvent<HTMLInputElement>) {
    setDraft(event.target.value);
  }

  function handlePickMention(username: string) {
    setDraft(draft.replace(PARTIAL_MENTION, `@${username} `));
    input.current?.focus();
  }

  async function deliver(text: string) {
    const sent = await report(onSend(text));
    if (!sent) {
      setDraft((current) => current || text);
    }
  }

  function handleSubmit(event: SyntheticEvent) {
    event.preventDefault();
    const text = draft.trim();
    if (text !== "") {
      setDraft("");
      // One at a time, so that messages arrive in the order they were written.
      queue.current = queue.current.then(() => deliver(text));
    }
  }

  return (
    <form className="composer" onSubmit={handleSubmit}>
      {mention && (
        <MentionSuggestions
          channelId={channelId}
          prefix={mention[1]}
          onPick={handlePickMention}
        />
      )}
      <input
        ref={input}
        aria-label={label}
        placeholder={label}
        autoComplete="off"
        value={draft}
        onChange={handleChange}
      />
      <div className="row spread">
        <div className="row">{children}</div>
        <button className="primary">{submitLabel}</button>
      </div>
    </form>
  );
}
