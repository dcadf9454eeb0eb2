import { getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Pin } from "../types";

export function PinLabel({ pin }: { pin: Pin }) {
  const user = getUser(useWorkspace(), pin.userId);
  return <span className="tag pinned">{`Pinned by ${user.name}`}</span>;
}
