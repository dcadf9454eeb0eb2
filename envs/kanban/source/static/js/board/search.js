import { api } from "../api.js";
import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { boardUrl, link } from "../router.js";

const DEBOUNCE_MS = 250;

function searchResults(board, found) {
  function resultRow(card) {
    return h(
      "li",
      { class: "spread" },
      link(boardUrl(board.id, `/cards/${card.id}`), {}, card.title),
      h("span", { class: "muted" }, `in ${card.list_title}`),
    );
  }
  return h(
    "section",
    { class: "results", "aria-label": "Search results" },
    h(
      "p",
      { class: "muted" },
      found.total > 0
        ? `${plural(found.total, "card")} found`
        : "No cards match",
    ),
    found.total > 0 && h("ul", { class: "stack" }, found.cards.map(resultRow)),
  );
}

export function searchBox(board) {
  const output = h("div");
  const input = h("input", {
    type: "search",
    "aria-label": "Search cards",
    placeholder: "Search cards",
    oninput: scheduleSearch,
  });
  let timer = null;

  function scheduleSearch() {
    clearTimeout(timer);
    timer = setTimeout(runSearch, DEBOUNCE_MS);
  }

  async function runSearch() {
    const query = input.value.trim();
    if (!query) {
      fill(output);
      return;
    }
    const found = await api(
      "GET",
      `/boards/${board.id}/search?q=${encodeURIComponent(query)}`,
    );
    if (query === input.value.trim()) {
      fill(output, searchResults(board, found));
    }
  }

  return h("div", { role: "search", class: "search" }, input, output);
}
