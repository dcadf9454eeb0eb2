import { api, send } from "../api.js";
import { h, section } from "../dom.js";
import { formatDate, plural } from "../format.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

function formatSize(bytes) {
  return bytes < 1024
    ? plural(bytes, "byte")
    : `${(bytes / 1024).toFixed(1)} KB`;
}

function attachmentRow(attachment) {
  async function removeAttachment() {
    if (!confirm(`Remove ${attachment.filename}?`)) {
      return;
    }
    const result = await api("DELETE", `/attachments/${attachment.id}`);
    await refresh();
    toast(`Removed ${result.filename}`);
  }
  return h(
    "li",
    { class: "row note" },
    h(
      "a",
      {
        href: `/api/attachments/${attachment.id}`,
        download: attachment.filename,
      },
      attachment.filename,
    ),
    h(
      "p",
      { class: "muted grow" },
      `${formatSize(attachment.size)}, added ${formatDate(attachment.created_on)}`,
    ),
    h(
      "button",
      {
        class: "quiet",
        "aria-label": `Remove ${attachment.filename}`,
        onclick: removeAttachment,
      },
      "Remove",
    ),
  );
}

export function attachmentsSection(card) {
  async function uploadFile(event) {
    const [file] = event.target.files;
    if (!file) {
      return;
    }
    const name = encodeURIComponent(file.name);
    await send(`/cards/${card.id}/attachments?name=${name}`, {
      method: "POST",
      body: file,
    });
    await refresh();
    toast(`Attached ${file.name}`);
  }
  return section(
    "Attachments",
    card.attachments.length > 0 &&
      h("ul", { class: "stack" }, card.attachments.map(attachmentRow)),
    h("input", {
      type: "file",
      "aria-label": "Attach a file",
      onchange: uploadFile,
    }),
  );
}
