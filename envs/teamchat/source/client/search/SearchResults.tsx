import { formatCount, formatDate } from "../lib/format";
import { navigate } from "../lib/router";
import { useResource } from "../lib/useResource";
import { RichText } from "../messages/RichText";

interface Result {
  id: number;
  text: string;
  date: string;
  channelId: number;
  threadId: number | null;
  channelName: string;
  authorName: string;
}

interface Props {
  query: string;
  onClose: () => void;
}

export function SearchResults({ query, onClose }: Props) {
  const found = useResource<{ total: number; results: Result[] }>(
    `/search?q=${encodeURIComponent(query)}`,
  );

  function handleJump(result: Result) {
    const thread =
      result.threadId === null ? "" : `/threads/${result.threadId}`;
    navigate(`/channels/${result.channelId}${thread}?message=${result.id}`);
    onClose();
  }

  if (!found) {
    return null;
  }
  return (
    <section className="popover results" aria-label="Search results">
      <h2>{`${formatCount(found.total, "result")} for “${query}”`}</h2>
      <ul>
        {found.results.map((result) => (
          <li key={result.id} className="row">
            <div className="grow">
              <p className="muted">{`${result.authorName} in #${result.channelName} · ${formatDate(result.date)}`}</p>
              <RichText text={result.text} />
            </div>
            <button onClick={() => handleJump(result)}>Jump to message</button>
          </li>
        ))}
      </ul>
    </section>
  );
}
