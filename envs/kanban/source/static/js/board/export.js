import { send } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { toast } from "../toast.js";

function saveFile(blob, filename) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: filename }).click();
  URL.revokeObjectURL(url);
}

export function exportButton(board) {
  async function exportBoard() {
    const response = await send(`/boards/${board.id}/export`);
    const disposition = response.headers.get("Content-Disposition");
    const filename = decodeURIComponent(disposition.split("''")[1]);
    const count = Number(response.headers.get("X-Card-Count"));
    saveFile(await response.blob(), filename);
    toast(`Exported ${plural(count, "card")} to ${filename}`);
  }
  return h("button", { onclick: exportBoard }, "Export CSV");
}
