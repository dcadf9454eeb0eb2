import { api } from "../lib/api";
import { navigate } from "../lib/router";
import { report } from "../lib/toast";
import { PinButton } from "../pins/PinButton";
import { ReactionPicker } from "../reactions/ReactionPicker";
import { SaveButton } from "../saved/SaveButton";
import { canWrite } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Message } from "../types";
import { IconButton } from "../ui/IconButton";

interface Props {
  message: Message;
  place: "channel" | "thread";
  onEdit: () => void;
}

export function MessageActions({ message, place, onEdit }: Props) {
  const workspace = useWorkspace();
  const writable = canWrite(workspace, message.channelId);
  const own = writable && message.authorId === workspace.userId;
  const noun = message.parentId === null ? "message" : "reply";

  function handleOpenThread() {
    navigate(
      `/channels/${message.channelId}/threads/${message.parentId ?? message.id}`,
    );
  }

  function handleShare() {
    report(
      api("PUT", `/messages/${message.id}/share`),
      "Reply sent to the channel",
    );
  }

  function handleDelete() {
    if (confirm(`Delete this ${noun}? This cannot be undone.`)) {
      report(
        api("DELETE", `/messages/${message.id}`),
        `The ${noun} was deleted`,
      );
    }
  }

  return (
    <div className="message-actions">
      {writable && <ReactionPicker message={message} />}
      {writable && place === "channel" && (
        <>
          <IconButton
            icon="reply"
            label="Reply in thread"
            onClick={handleOpenThread}
          />
          <PinButton message={message} />
        </>
      )}
      {own && !message.inChannel && (
        <IconButton
          icon="share"
          label="Also send to channel"
          onClick={handleShare}
        />
      )}
      <SaveButton message={message} />
      {own && message.kind === "text" && (
        <IconButton icon="edit" label={`Edit ${noun}`} onClick={onEdit} />
      )}
      {own && (
        <IconButton
          icon="trash"
          label={`Delete ${noun}`}
          onClick={handleDelete}
        />
      )}
    </div>
  );
}
