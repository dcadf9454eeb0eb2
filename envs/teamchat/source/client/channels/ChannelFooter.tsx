import { ChannelComposer } from "../messages/ChannelComposer";
import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";
import { ArchivedBanner } from "./ArchivedBanner";
import { JoinBanner } from "./JoinBanner";

export function ChannelFooter({ channel }: { channel: Channel }) {
  const { userId } = useWorkspace();
  if (channel.archived) {
    return <ArchivedBanner channel={channel} />;
  }
  if (!channel.memberIds.includes(userId)) {
    return <JoinBanner channel={channel} />;
  }
  return <ChannelComposer channel={channel} />;
}
