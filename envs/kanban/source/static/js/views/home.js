import { api } from "../api.js";
import { h } from "../dom.js";
import { formatDate } from "../format.js";
import { editInPlace, field } from "../forms.js";
import { link, navigate, refresh } from "../router.js";
import { toast } from "../toast.js";

async function createBoard(values) {
  const board = await api("POST", "/boards", values);
  await navigate(`/boards/${board.id}`);
  toast(`Created ${board.title}`);
}

function openBoardForm(event) {
  editInPlace(event.currentTarget, {
    fields: field("Board title", h("input", { name: "title" })),
    submit: "Create board",
    save: createBoard,
  });
}

function starButton(board) {
  async function toggleStar() {
    const result = await api("PUT", `/boards/${board.id}/star`, {
      starred: !board.starred,
    });
    await refresh();
    toast(`${result.starred ? "Starred" : "Unstarred"} ${result.title}`);
  }
  return h(
    "button",
    {
      id: `star-${board.id}`,
      class: "star",
      "aria-label": `Star ${board.title}`,
      "aria-pressed": Boolean(board.starred),
      onclick: toggleStar,
    },
    board.starred ? "★" : "☆",
  );
}

function boardTile(board) {
  return h(
    "li",
    { class: `board-tile theme-${board.id % 3}` },
    link(`/boards/${board.id}`, {}, board.title),
    h("p", {}, `Created ${formatDate(board.created_on)}`),
    starButton(board),
  );
}

function boardGroup(title, boards) {
  if (boards.length === 0) {
    return null;
  }
  return h(
    "section",
    { "aria-label": title },
    h("h2", {}, title),
    h("ul", { class: "board-grid" }, boards.map(boardTile)),
  );
}

export async function homePage() {
  const { boards } = await api("GET", "/boards");
  const starred = boards.filter((board) => board.starred);
  const others = boards.filter((board) => !board.starred);
  return h(
    "main",
    { class: "home" },
    h("h1", {}, "Your boards"),
    h("button", { class: "primary", onclick: openBoardForm }, "New board"),
    boards.length === 0 &&
      h("p", { class: "muted" }, "You have no boards yet."),
    boardGroup("Starred", starred),
    boardGroup("Workspace", others),
  );
}
