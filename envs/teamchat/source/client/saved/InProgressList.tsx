import { api } from "../lib/api";
import { report } from "../lib/toast";
import { useResource } from "../lib/useResource";
import { MessageCard } from "../messages/MessageCard";
import { CardList } from "../ui/CardList";

export function InProgressList() {
  const messageIds = useResource<number[]>("/saved");

  function handleComplete(messageId: number) {
    report(api("PUT", `/saved/${messageId}/completion`), "Marked as complete");
  }

  return (
    <CardList
      label="Items in progress"
      items={messageIds}
      empty="You are all caught up."
    >
      {(id) => (
        <MessageCard key={id} messageId={id}>
          <div className="row">
            <button onClick={() => handleComplete(id)}>Mark complete</button>
          </div>
        </MessageCard>
      )}
    </CardList>
  );
}
