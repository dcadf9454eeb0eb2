import { api } from "../lib/api";
import { report } from "../lib/toast";
import { useWorkspace } from "../state/workspace";
import type { Message } from "../types";
import { IconButton } from "../ui/IconButton";

export function SaveButton({ message }: { message: Message }) {
  const { saved } = useWorkspace();

  function handleSave() {
    report(api("PUT", `/saved/${message.id}`), "Added to your saved items");
  }

  function handleUnsave() {
    report(
      api("DELETE", `/saved/${message.id}`),
      "Removed from your saved items",
    );
  }

  if (saved.some((item) => item.messageId === message.id)) {
    return (
      <IconButton
        icon="bookmark"
        label="Remove from saved"
        active
        onClick={handleUnsave}
      />
    );
  }
  return (
    <IconButton icon="bookmark" label="Save for later" onClick={handleSave} />
  );
}
