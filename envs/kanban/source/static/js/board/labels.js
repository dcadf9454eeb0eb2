import { api } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

export const COLORS = {
  green: "Green",
  yellow: "Yellow",
  red: "Red",
  purple: "Purple",
  blue: "Blue",
};

export function labelChip(label) {
  return h("p", { class: `badge ${label.color}` }, label.name);
}

function labelRow(label) {
  async function deleteLabel() {
    if (!confirm(`Delete the label ${label.name}?`)) {
      return;
    }
    const result = await api("DELETE", `/labels/${label.id}`);
    await refresh();
    toast(
      `Deleted ${label.name}, used on ${plural(result.card_count, "card")}`,
    );
  }
  return h(
    "li",
    { class: "row" },
    labelChip(label),
    h("span", { class: "muted grow" }, COLORS[label.color]),
    h(
      "button",
      {
        class: "quiet",
        "aria-label": `Delete label ${label.name}`,
        onclick: deleteLabel,
      },
      "Delete",
    ),
  );
}

export function labelsPanel(board) {
  if (board.labels.length === 0) {
    return h(
      "p",
      { class: "muted" },
      "No labels yet. Open a card to make one.",
    );
  }
  return h("ul", { class: "stack" }, board.labels.map(labelRow));
}
