import { api } from "../api.js";
import { h, section } from "../dom.js";
import { editInPlace, field } from "../forms.js";
import { boardUrl, navigate } from "../router.js";
import { toast } from "../toast.js";

function moveButton(board, card) {
  async function moveCard(values) {
    const result = await api("POST", `/cards/${card.id}/move`, {
      list_id: Number(values.list),
      place: values.place,
    });
    await navigate(boardUrl(board.id));
    toast(`Moved ${card.title} to the ${result.place} of ${result.list_title}`);
  }

  function listOption(list) {
    return h(
      "option",
      { value: list.id, selected: list.id === card.list_id },
      list.title,
    );
  }

  function openMoveForm(event) {
    editInPlace(event.currentTarget, {
      fields: [
        field(
          "Destination list",
          h("select", { name: "list" }, board.lists.map(listOption)),
        ),
        field(
          "Position",
          h(
            "select",
            { name: "place" },
            h("option", { value: "bottom" }, "Bottom"),
            h("option", { value: "top" }, "Top"),
          ),
        ),
      ],
      submit: "Move",
      save: moveCard,
    });
  }

  return h("button", { onclick: openMoveForm }, "Move card");
}

function copyButton(board, card) {
  async function copyCard(values) {
    const copy = await api("POST", `/cards/${card.id}/copy`, values);
    await navigate(boardUrl(board.id));
    toast(`Copied ${card.title} as ${copy.title}`);
  }

  function openCopyForm(event) {
    editInPlace(event.currentTarget, {
      fields: field(
        "Title of the copy",
        h("input", { name: "title", value: `${card.title} (copy)` }),
      ),
      submit: "Create copy",
      save: copyCard,
    });
  }

  return h("button", { onclick: openCopyForm }, "Copy card");
}

function archiveButton(board, card) {
  async function archiveCard() {
    const result = await api("POST", `/cards/${card.id}/archive`);
    await navigate(boardUrl(board.id));
    toast(`Archived ${result.title}`);
  }
  return h("button", { class: "danger", onclick: archiveCard }, "Archive card");
}

export function actionsSection(board, card) {
  return section(
    "Actions",
    moveButton(board, card),
    copyButton(board, card),
    archiveButton(board, card),
  );
}
