import { useResource } from "../lib/useResource";
import { MessageCard } from "../messages/MessageCard";
import { CardList } from "../ui/CardList";
import { Page } from "../ui/Page";

export function MentionsPage() {
  const messageIds = useResource<number[]>("/mentions");
  return (
    <Page title="Mentions">
      <CardList
        label="Messages that mention you"
        items={messageIds}
        empty="Nobody has mentioned you yet."
      >
        {(id) => <MessageCard key={id} messageId={id} />}
      </CardList>
    </Page>
  );
}
