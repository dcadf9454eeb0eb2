import { api } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { editInPlace, field } from "../forms.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";
import { cardComposer, cardTile } from "./cards.js";
import { acceptDrops } from "./drag.js";
import { listMenu } from "./list-menu.js";

/** The form at the end of the board. It stays open so that lists can be added in a row. */
export function listComposer(board) {
  async function addList(values) {
    await api("POST", `/boards/${board.id}/lists`, values);
    await refresh();
    document.getElementById("add-list")?.click();
  }

  function openComposer(event) {
    editInPlace(event.currentTarget, {
      fields: field("List title", h("input", { name: "title" })),
      submit: "Add list",
      save: addList,
    });
  }

  return h(
    "div",
    { class: "new-lane" },
    h("button", { id: "add-list", onclick: openComposer }, "Add a list"),
  );
}

function listHeader(board, list, shown) {
  const header = h(
    "div",
    { class: "lane-header" },
    h("h2", {}, list.title),
    h("span", { class: "muted" }, plural(shown, "card")),
    listMenu(board, list, startRenaming),
  );

  async function rename(values) {
    const result = await api("PUT", `/lists/${list.id}/title`, values);
    await refresh();
    toast(`List renamed to ${result.title}`);
  }

  function startRenaming() {
    editInPlace(header, {
      fields: field(
        "New list title",
        h("input", { name: "title", value: list.title }),
      ),
      submit: "Save",
      save: rename,
    });
  }
  return header;
}

export function listColumn(board, list, filter) {
  const cards = list.cards.filter(
    (card) => !filter || filter.cardIds.has(card.id),
  );
  const tiles = cards.map((card) => cardTile(board, card));
  const column = h(
    "section",
    { class: "lane", "aria-label": list.title },
    listHeader(board, list, cards.length),
    tiles.length > 0
      ? h("ul", { class: "cards" }, tiles)
      : h("p", { class: "placeholder" }, "Nothing here"),
    cardComposer(list),
  );
  acceptDrops(column, list);
  return column;
}
