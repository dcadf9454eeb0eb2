import { api } from "../api.js";
import { h, section } from "../dom.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

function archivedCard(card) {
  async function restoreCard() {
    const result = await api("POST", `/cards/${card.id}/restore`);
    await refresh();
    toast(`Restored ${card.title} to ${result.list_title}`);
  }

  async function deleteCard() {
    if (!confirm(`Delete ${card.title} for good?`)) {
      return;
    }
    const result = await api("DELETE", `/cards/${card.id}`);
    await refresh();
    toast(`Deleted ${result.title}`);
  }

  return h(
    "li",
    { class: "row" },
    h(
      "div",
      { class: "grow" },
      h("p", {}, card.title),
      h("p", { class: "muted" }, `from ${card.list_title}`),
    ),
    h(
      "button",
      { "aria-label": `Restore ${card.title}`, onclick: restoreCard },
      "Restore",
    ),
    h(
      "button",
      {
        class: "danger",
        "aria-label": `Delete ${card.title}`,
        onclick: deleteCard,
      },
      "Delete",
    ),
  );
}

function archivedList(list) {
  async function restoreList() {
    const result = await api("POST", `/lists/${list.id}/restore`);
    await refresh();
    toast(`Restored the list ${result.title}`);
  }
  return h(
    "li",
    { class: "spread" },
    h("p", {}, list.title),
    h(
      "button",
      { "aria-label": `Restore ${list.title}`, onclick: restoreList },
      "Restore",
    ),
  );
}

function archiveGroup(title, rows) {
  return section(
    title,
    rows.length > 0
      ? h("ul", { class: "stack" }, rows)
      : h("p", { class: "muted" }, "None"),
  );
}

export async function archivePanel(board) {
  const archive = await api("GET", `/boards/${board.id}/archive`);
  return [
    archiveGroup("Archived cards", archive.cards.map(archivedCard)),
    archiveGroup("Archived lists", archive.lists.map(archivedList)),
  ];
}
