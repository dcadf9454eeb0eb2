import { useState } from "react";
import { formatSize } from "../lib/format";
import type { SharedFile } from "../types";
import { FilePreview } from "./FilePreview";

export function Attachment({ file }: { file: SharedFile }) {
  const [previewing, setPreviewing] = useState(false);

  function handleTogglePreview() {
    setPreviewing(!previewing);
  }

  return (
    <div className="card embed">
      <div className="row">
        <a href={`/api/files/${file.id}`} download>
          {file.name}
        </a>
        <span className="muted grow">{formatSize(file.size)}</span>
        {file.isText && (
          <button aria-expanded={previewing} onClick={handleTogglePreview}>
            Preview
          </button>
        )}
      </div>
      {previewing && <FilePreview file={file} />}
    </div>
  );
}
