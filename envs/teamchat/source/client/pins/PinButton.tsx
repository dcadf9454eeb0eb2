import { api } from "../lib/api";
import { report } from "../lib/toast";
import type { Message } from "../types";
import { IconButton } from "../ui/IconButton";

export function PinButton({ message }: { message: Message }) {
  function handlePin() {
    report(api("PUT", `/messages/${message.id}/pin`), "Pinned to the channel");
  }

  function handleUnpin() {
    report(
      api("DELETE", `/messages/${message.id}/pin`),
      "Removed from the channel's pins",
    );
  }

  if (message.pin) {
    return <IconButton icon="pin" label="Unpin" active onClick={handleUnpin} />;
  }
  return <IconButton icon="pin" label="Pin" onClick={handlePin} />;
}
