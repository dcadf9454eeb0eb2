import type { MouseEvent, ReactNode } from "react";
import { navigate, usePath } from "../lib/router";

interface Props {
  to: string;
  current?: boolean;
  children: ReactNode;
}

export function Link({ to, current, children }: Props) {
  const path = usePath();

  function handleClick(event: MouseEvent) {
    if (!event.metaKey && !event.ctrlKey && !event.shiftKey) {
      event.preventDefault();
      navigate(to);
    }
  }

  return (
    <a
      href={to}
      aria-current={(current ?? path === to) ? "page" : undefined}
      onClick={handleClick}
    >
      {children}
    </a>
  );
}
