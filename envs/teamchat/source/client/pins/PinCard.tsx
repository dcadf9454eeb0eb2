import { useState } from "react";
import { MessageCard } from "../messages/MessageCard";
import { canWrite, findMessage } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import { PinButton } from "./PinButton";
import { PinLabel } from "./PinLabel";
import { PinNoteDialog } from "./PinNoteDialog";
import { PinNoteView } from "./PinNoteView";

export function PinCard({ messageId }: { messageId: number }) {
  const workspace = useWorkspace();
  const [writingNote, setWritingNote] = useState(false);
  const message = findMessage(workspace, messageId);
  if (!message?.pin) {
    return null;
  }
  const writable = canWrite(workspace, message.channelId);

  function handleAddNote() {
    setWritingNote(true);
  }

  return (
    <MessageCard messageId={messageId}>
      {message.pin.note && (
        <PinNoteView message={message} note={message.pin.note} />
      )}
      <div className="row">
        <div className="grow">
          <PinLabel pin={message.pin} />
        </div>
        {writable && !message.pin.note && (
          <button onClick={handleAddNote}>Add note</button>
        )}
        {writable && <PinButton message={message} />}
      </div>
      {writingNote && (
        <PinNoteDialog
          messageId={messageId}
          onClose={() => setWritingNote(false)}
        />
      )}
    </MessageCard>
  );
}
