import { FilesTab } from "../files/FilesTab";
import { Timeline } from "../messages/Timeline";
import { PinsTab } from "../pins/PinsTab";
import { ThreadPanel } from "../threads/ThreadPanel";
import type { Channel } from "../types";
import { ChannelFooter } from "./ChannelFooter";
import { ChannelHeader } from "./ChannelHeader";
import { ChannelTabs } from "./ChannelTabs";
import { MembersTab } from "./MembersTab";

interface Props {
  channel: Channel;
  tab: string;
  threadId: number | null;
}

export function ChannelPage({ channel, tab, threadId }: Props) {
  return (
    <div className="split">
      <main className="page">
        <ChannelHeader channel={channel} />
        <ChannelTabs channel={channel} tab={tab} />
        {tab === "messages" && (
          <>
            <Timeline channel={channel} />
            <ChannelFooter channel={channel} />
          </>
        )}
        {tab === "pins" && <PinsTab channel={channel} />}
        {tab === "files" && <FilesTab channel={channel} />}
        {tab === "members" && <MembersTab channel={channel} />}
      </main>
      {threadId !== null && (
        <ThreadPanel key={threadId} channel={channel} threadId={threadId} />
      )}
    </div>
  );
}
