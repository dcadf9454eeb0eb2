import { useResource } from "../lib/useResource";

interface Suggestion {
  id: number;
  name: string;
  username: string;
  member: boolean;
}

interface Props {
  channelId: number;
  prefix: string;
  onPick: (username: string) => void;
}

export function MentionSuggestions({ channelId, prefix, onPick }: Props) {
  const people = useResource<Suggestion[]>(
    `/channels/${channelId}/mention-suggestions?prefix=${prefix}`,
  );
  if (!people?.length) {
    return null;
  }

  return (
    <ul className="popover suggestions" aria-label="People to mention">
      {people.map((person) => (
        <li key={person.id} className="row">
          <button type="button" onClick={() => onPick(person.username)}>
            {person.name}
          </button>
          <span className="muted">
            {person.member ? `@${person.username}` : "Not in this channel"}
          </span>
        </li>
      ))}
    </ul>
  );
}
