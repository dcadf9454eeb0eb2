import { api } from "../lib/api";
import { formatDate } from "../lib/format";
import { report } from "../lib/toast";
import { useResource } from "../lib/useResource";
import { MessageCard } from "../messages/MessageCard";
import { CardList } from "../ui/CardList";

interface CompletedItem {
  messageId: number;
  completedOn: string;
}

export function CompletedList() {
  const items = useResource<CompletedItem[]>("/saved/completed");

  function handleReopen(messageId: number) {
    report(
      api("DELETE", `/saved/${messageId}/completion`),
      "Moved back to in progress",
    );
  }

  return (
    <CardList
      label="Completed items"
      items={items}
      empty="Nothing has been completed yet."
    >
      {({ messageId, completedOn }) => (
        <MessageCard key={messageId} messageId={messageId}>
          <div className="row spread">
            <p className="muted">{`Completed on ${formatDate(completedOn)}`}</p>
            <button onClick={() => handleReopen(messageId)}>Reopen</button>
          </div>
        </MessageCard>
      )}
    </CardList>
  );
}
