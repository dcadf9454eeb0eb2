import { ChannelDirectory } from "../channels/ChannelDirectory";
import { ChannelPage } from "../channels/ChannelPage";
import { usePath } from "../lib/router";
import { MentionsPage } from "../mentions/MentionsPage";
import { SavedPage } from "../saved/SavedPage";
import { findChannel } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import { ThreadsPage } from "../threads/ThreadsPage";
import { Page } from "../ui/Page";

const CHANNEL_PATH =
  /^\/channels\/(\d+)(?:\/(pins|files|members)|\/threads\/(\d+))?$/;

export function Routes() {
  const workspace = useWorkspace();
  const path = usePath();

  switch (path) {
    case "/channels":
      return <ChannelDirectory />;
    case "/threads":
      return <ThreadsPage />;
    case "/mentions":
      return <MentionsPage />;
    case "/saved":
    case "/saved/completed":
      return <SavedPage />;
  }

  const [, channelId, tab = "messages", threadId] =
    CHANNEL_PATH.exec(path) ?? [];
  const channel =
    path === "/"
      ? workspace.channels.find(({ isDefault }) => isDefault)
      : findChannel(workspace, Number(channelId));
  if (!channel) {
    return (
      <Page title="Page not found">
        <p className="empty">Choose a channel from the sidebar.</p>
      </Page>
    );
  }
  return (
    <ChannelPage
      key={channel.id}
      channel={channel}
      tab={tab}
      threadId={threadId ? Number(threadId) : null}
    />
  );
}
