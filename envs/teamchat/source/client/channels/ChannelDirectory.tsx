import { formatCount } from "../lib/format";
import { useResource } from "../lib/useResource";
import { CardList } from "../ui/CardList";
import { Link } from "../ui/Link";
import { Page } from "../ui/Page";

interface Entry {
  id: number;
  name: string;
  topic: string;
  archived: boolean;
  joined: boolean;
  memberCount: number;
}

function describe(entry: Entry): string {
  const parts = [
    entry.joined ? "Joined" : "Not joined",
    formatCount(entry.memberCount, "member"),
    entry.archived && "Archived",
    entry.topic,
  ];
  return parts.filter(Boolean).join(" · ");
}

export function ChannelDirectory() {
  const entries = useResource<Entry[]>("/channels");
  return (
    <Page title="All channels">
      <CardList
        label="Channel directory"
        items={entries}
        empty="There are no channels."
      >
        {(entry) => (
          <li key={entry.id} className="card">
            <h2>
              <Link to={`/channels/${entry.id}`}>{entry.name}</Link>
            </h2>
            <p className="muted">{describe(entry)}</p>
          </li>
        )}
      </CardList>
    </Page>
  );
}
