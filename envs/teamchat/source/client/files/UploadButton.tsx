import type { ChangeEvent } from "react";
import { api } from "../lib/api";
import { report } from "../lib/toast";
import type { Channel } from "../types";
import { Icon } from "../ui/Icon";

export function UploadButton({ channel }: { channel: Channel }) {
  function handleChoose(event: ChangeEvent<HTMLInputElement>) {
    const file = event.target.files?.[0];
    if (file) {
      const path = `/channels/${channel.id}/files?name=${encodeURIComponent(file.name)}`;
      report(api("POST", path, file), `Uploaded ${file.name}`);
      event.target.value = "";
    }
  }

  return (
    <span className="icon-button upload">
      <Icon name="clip" />
      <input
        type="file"
        aria-label="Attach a file"
        title="Attach a file"
        onChange={handleChoose}
      />
    </span>
  );
}
