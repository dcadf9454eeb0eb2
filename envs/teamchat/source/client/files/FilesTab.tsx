import { formatDate, formatSize } from "../lib/format";
import { useResource } from "../lib/useResource";
import { getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Channel, SharedFile } from "../types";
import { CardList } from "../ui/CardList";

interface Entry extends SharedFile {
  authorId: number;
  date: string;
}

export function FilesTab({ channel }: { channel: Channel }) {
  const workspace = useWorkspace();
  const files = useResource<Entry[]>(`/channels/${channel.id}/files`);

  function describe(file: Entry): string {
    const author = getUser(workspace, file.authorId);
    return `${formatSize(file.size)} · Shared by ${author.name} on ${formatDate(file.date)}`;
  }

  return (
    <CardList
      label="Shared files"
      items={files}
      empty="No files have been shared here."
    >
      {(file) => (
        <li key={file.id} className="card">
          <a href={`/api/files/${file.id}`} download>
            {file.name}
          </a>
          <p className="muted">{describe(file)}</p>
        </li>
      )}
    </CardList>
  );
}
