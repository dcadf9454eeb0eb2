import type { User } from "../types";

const COLORS = ["#0f766e", "#4f46e5", "#b45309", "#be185d", "#0369a1"];

export function Avatar({ user }: { user: User }) {
  const initials = user.name
    .split(/\s+/)
    .slice(0, 2)
    .map((word) => word[0])
    .join("");
  return (
    <span
      className="avatar"
      style={{ background: COLORS[user.id % COLORS.length] }}
      aria-hidden="true"
    >
      {initials.toUpperCase()}
    </span>
  );
}
