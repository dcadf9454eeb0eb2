import { api } from "../lib/api";
import { report } from "../lib/toast";
import { canWrite, getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Message, PinNote } from "../types";

interface Props {
  message: Message;
  note: PinNote;
}

export function PinNoteView({ message, note }: Props) {
  const workspace = useWorkspace();
  const removable =
    note.userId === workspace.userId && canWrite(workspace, message.channelId);

  function handleRemove() {
    if (confirm("Remove this note?")) {
      report(api("DELETE", `/messages/${message.id}/pin/note`), "Note removed");
    }
  }

  return (
    <div className="note row spread">
      <p>{`Note from ${getUser(workspace, note.userId).name}: ${note.text}`}</p>
      {removable && <button onClick={handleRemove}>Remove note</button>}
    </div>
  );
}
