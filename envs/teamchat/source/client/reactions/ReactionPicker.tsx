import { useState } from "react";
import { api } from "../lib/api";
import { report } from "../lib/toast";
import type { Message } from "../types";
import { Dialog } from "../ui/Dialog";
import { IconButton } from "../ui/IconButton";
import { EMOJI } from "./emoji";

export function ReactionPicker({ message }: { message: Message }) {
  const [open, setOpen] = useState(false);

  function handleOpen() {
    setOpen(true);
  }

  function handleClose() {
    setOpen(false);
  }

  function handlePick(emoji: string) {
    handleClose();
    report(api("POST", `/messages/${message.id}/reactions`, { emoji }));
  }

  return (
    <>
      <IconButton icon="smile" label="Add reaction" onClick={handleOpen} />
      {open && (
        <Dialog title="Choose a reaction" onClose={handleClose}>
          <div className="emoji-grid">
            {Object.entries(EMOJI).map(([emoji, { symbol, label }]) => (
              <button key={emoji} onClick={() => handlePick(emoji)}>
                <span aria-hidden="true">{symbol}</span>
                {label}
              </button>
            ))}
          </div>
          <div className="form-actions">
            <button onClick={handleClose}>Cancel</button>
          </div>
        </Dialog>
      )}
    </>
  );
}
