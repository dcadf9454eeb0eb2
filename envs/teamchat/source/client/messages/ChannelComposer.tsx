import { useState } from "react";
import { UploadButton } from "../files/UploadButton";
import { api } from "../lib/api";
import { PollDialog } from "../polls/PollDialog";
import type { Channel } from "../types";
import { IconButton } from "../ui/IconButton";
import { Composer } from "./Composer";

export function ChannelComposer({ channel }: { channel: Channel }) {
  const [creatingPoll, setCreatingPoll] = useState(false);

  function runCommand(line: string) {
    const [name, ...words] = line.slice(1).split(/\s+/);
    return api("POST", `/channels/${channel.id}/commands`, {
      name,
      argument: words.join(" "),
    });
  }

  function handleSend(text: string) {
    if (text.startsWith("/")) {
      return runCommand(text);
    }
    return api("POST", `/channels/${channel.id}/messages`, { text });
  }

  function handleNewPoll() {
    setCreatingPoll(true);
  }

  return (
    <>
      <Composer
        channelId={channel.id}
        label={`Message #${channel.name}`}
        submitLabel="Send"
        onSend={handleSend}
      >
        <UploadButton channel={channel} />
        <IconButton icon="chart" label="New poll" onClick={handleNewPoll} />
        <span className="muted">*bold* · `code` · @mention · /me · /shrug</span>
      </Composer>
      {creatingPoll && (
        <PollDialog channel={channel} onClose={() => setCreatingPoll(false)} />
      )}
    </>
  );
}
