import { api } from "../api.js";
import { h } from "../dom.js";
import { navigate } from "../router.js";

/** The filter named by ?label= in the address, or null. */
export async function loadFilter(board) {
  const labelId = Number(new URLSearchParams(location.search).get("label"));
  if (!board.labels.some((label) => label.id === labelId)) {
    return null;
  }
  const result = await api("GET", `/labels/${labelId}/cards`);
  return { labelId, name: result.name, cardIds: new Set(result.card_ids) };
}

function applyFilter(event) {
  const labelId = event.target.value;
  navigate(
    labelId ? `${location.pathname}?label=${labelId}` : location.pathname,
  );
}

export function filterSelect(board, filter) {
  function labelOption(label) {
    return h(
      "option",
      { value: label.id, selected: label.id === filter?.labelId },
      label.name,
    );
  }
  if (board.labels.length === 0) {
    return null;
  }
  return h(
    "select",
    {
      id: "label-filter",
      "aria-label": "Filter by label",
      onchange: applyFilter,
    },
    h("option", { value: "" }, "Any label"),
    board.labels.map(labelOption),
  );
}

export function filterSummary(board, filter) {
  const total = board.lists.flatMap((list) => list.cards).length;
  return h(
    "p",
    {},
    `Showing ${filter.cardIds.size} of ${total} cards, labelled ${filter.name}`,
  );
}
