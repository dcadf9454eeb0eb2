import type { ReactNode } from "react";

interface Props<T> {
  label: string;
  items: T[] | null;
  empty: string;
  children: (item: T) => ReactNode;
}

export function CardList<T>({ label, items, empty, children }: Props<T>) {
  if (items === null) {
    return <p className="empty">Loading…</p>;
  }
  if (items.length === 0) {
    return <p className="empty">{empty}</p>;
  }
  return (
    <ul className="cards" aria-label={label}>
      {items.map(children)}
    </ul>
  );
}
