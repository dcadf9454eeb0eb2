import { api } from "../lib/api";
import { report } from "../lib/toast";
import type { Status } from "../types";
import { IconButton } from "../ui/IconButton";

export function StatusLine({ status }: { status: Status }) {
  function handleClear() {
    report(api("DELETE", "/profile/status"), "Status cleared");
  }

  return (
    <div className="row spread">
      <p>{`${status.availability}: ${status.text}`}</p>
      <IconButton icon="close" label="Clear status" onClick={handleClear} />
    </div>
  );
}
