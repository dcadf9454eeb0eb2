import { api, ApiError } from "../api.js";
import { h } from "../dom.js";
import { editInPlace, field } from "../forms.js";
import { boardUrl, link, navigate, refresh } from "../router.js";
import { toast } from "../toast.js";
import { activityPanel } from "./activity.js";
import { archivePanel } from "./archive.js";
import { exportButton } from "./export.js";
import { filterSelect, filterSummary, loadFilter } from "./filter.js";
import { labelsPanel } from "./labels.js";
import { listColumn, listComposer } from "./lists.js";
import { searchBox } from "./search.js";

const PANELS = [
  { slug: "labels", title: "Labels", render: labelsPanel },
  { slug: "archive", title: "Archive", render: archivePanel },
  { slug: "activity", title: "Activity", render: activityPanel },
];

function boardTitle(board) {
  async function rename(values) {
    const result = await api("PUT", `/boards/${board.id}/title`, values);
    await refresh();
    toast(`Board renamed to ${result.title}`);
  }

  function startRenaming(event) {
    editInPlace(event.currentTarget.parentNode, {
      fields: field(
        "Board title",
        h("input", { name: "title", value: board.title }),
      ),
      submit: "Save",
      save: rename,
    });
  }

  return h(
    "div",
    { class: "row" },
    h("h1", {}, board.title),
    h("button", { onclick: startRenaming }, "Rename board"),
  );
}

function deleteButton(board) {
  async function deleteBoard() {
    if (!confirm(`Delete ${board.title} and everything on it?`)) {
      return;
    }
    const result = await api("DELETE", `/boards/${board.id}`);
    await navigate("/");
    toast(`Deleted ${result.title}`);
  }
  return h("button", { onclick: deleteBoard }, "Delete board");
}

function boardNav(board, current) {
  function panelLink(panel) {
    const props = {
      class: "button",
      "aria-current": panel === current ? "page" : null,
    };
    return link(boardUrl(board.id, `/${panel.slug}`), props, panel.title);
  }
  return h(
    "nav",
    { "aria-label": "Board", class: "row" },
    PANELS.map(panelLink),
    exportButton(board),
    deleteButton(board),
  );
}

async function sidePanel(board, panel) {
  return h(
    "aside",
    { class: "panel", "aria-label": panel.title },
    h(
      "div",
      { class: "spread" },
      h("h2", {}, panel.title),
      link(boardUrl(board.id), { class: "button" }, "Close panel"),
    ),
    await panel.render(board),
  );
}

async function loadCard(board, cardId) {
  const card = await api("GET", `/cards/${cardId}`);
  if (card.board_id !== board.id) {
    throw new ApiError("That card is not on this board.");
  }
  return card;
}

export async function boardPage(route) {
  const board = await api("GET", `/boards/${route.boardId}`);
  const card = route.cardId && (await loadCard(board, route.cardId));
  const filter = await loadFilter(board);
  const panel = PANELS.find(({ slug }) => slug === route.panel);
  const columns = board.lists.map((list) => listColumn(board, list, filter));
  const main = h(
    "main",
    { class: `board theme-${board.id % 3}` },
    h(
      "div",
      { class: "board-bar spread" },
      boardTitle(board),
      boardNav(board, panel),
    ),
    h(
      "div",
      { class: "board-tools row" },
      searchBox(board),
      filterSelect(board, filter),
      filter && filterSummary(board, filter),
    ),
    h(
      "div",
      { class: "board-body" },
      h("div", { class: "lanes" }, columns, listComposer(board)),
      panel && (await sidePanel(board, panel)),
    ),
  );
  return { main, board, card };
}
