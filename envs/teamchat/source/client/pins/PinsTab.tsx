import { useResource } from "../lib/useResource";
import type { Channel } from "../types";
import { CardList } from "../ui/CardList";
import { PinCard } from "./PinCard";

export function PinsTab({ channel }: { channel: Channel }) {
  const messageIds = useResource<number[]>(`/channels/${channel.id}/pins`);
  return (
    <CardList
      label="Pinned messages"
      items={messageIds}
      empty="Nothing is pinned in this channel."
    >
      {(id) => <PinCard key={id} messageId={id} />}
    </CardList>
  );
}
