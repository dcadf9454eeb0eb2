import { useState } from "react";
import { api } from "../lib/api";
import { report } from "../lib/toast";
import { canWrite } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";
import { RenameDialog } from "./RenameDialog";
import { StarButton } from "./StarButton";
import { TopicDialog } from "./TopicDialog";

export function ChannelHeader({ channel }: { channel: Channel }) {
  const workspace = useWorkspace();
  const [dialog, setDialog] = useState<"topic" | "rename" | null>(null);
  const isCreator = channel.creatorId === workspace.userId;

  function handleEditTopic() {
    setDialog("topic");
  }

  function handleRename() {
    setDialog("rename");
  }

  function handleCloseDialog() {
    setDialog(null);
  }

  function handleArchive() {
    if (
      confirm(`Archive #${channel.name}? Nobody will be able to post in it.`)
    ) {
      report(
        api("PUT", `/channels/${channel.id}/archive`),
        `Archived #${channel.name}`,
      );
    }
  }

  function handleLeave() {
    report(
      api("DELETE", `/channels/${channel.id}/membership`),
      `You left #${channel.name}`,
    );
  }

  return (
    <header className="page-header">
      <div className="grow">
        <h1>{`#${channel.name}`}</h1>
        <p className="muted">{channel.topic || "No topic yet"}</p>
      </div>
      {canWrite(workspace, channel.id) && (
        <div className="row" role="group" aria-label="Channel actions">
          <StarButton channel={channel} />
          <button onClick={handleEditTopic}>Edit topic</button>
          {isCreator && <button onClick={handleRename}>Rename</button>}
          {isCreator && <button onClick={handleArchive}>Archive</button>}
          {!channel.isDefault && <button onClick={handleLeave}>Leave</button>}
        </div>
      )}
      {dialog === "topic" && (
        <TopicDialog channel={channel} onClose={handleCloseDialog} />
      )}
      {dialog === "rename" && (
        <RenameDialog channel={channel} onClose={handleCloseDialog} />
      )}
    </header>
  );
}
