import type { ReactNode } from "react";
import { Mention } from "../mentions/Mention";

const TOKEN = /(`[^`]+`|\*[^*]+\*|\B@\w+)/;

function renderToken(token: string, key: number): ReactNode {
  if (token.startsWith("`")) {
    return <code key={key}>{token.slice(1, -1)}</code>;
  }
  if (token.startsWith("*")) {
    return <strong key={key}>{token.slice(1, -1)}</strong>;
  }
  return <Mention key={key} username={token.slice(1)} />;
}

export function RichText({ text }: { text: string }) {
  // Splitting on a capturing group puts the tokens at the odd positions.
  const parts = text
    .split(TOKEN)
    .map((part, index) => (index % 2 === 1 ? renderToken(part, index) : part));
  return <p className="text">{parts}</p>;
}
