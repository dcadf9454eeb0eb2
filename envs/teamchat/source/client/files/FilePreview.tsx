import { formatCount } from "../lib/format";
import { useResource } from "../lib/useResource";
import type { SharedFile } from "../types";

export function FilePreview({ file }: { file: SharedFile }) {
  const preview = useResource<{ text: string; lineCount: number }>(
    `/files/${file.id}/preview`,
  );
  if (!preview) {
    return null;
  }
  return (
    <section aria-label={`Preview of ${file.name}`}>
      <pre>{preview.text}</pre>
      <p className="muted">{`${formatCount(preview.lineCount, "line")} in all`}</p>
    </section>
  );
}
