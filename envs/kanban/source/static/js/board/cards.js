import { api } from "../api.js";
import { dueBadge } from "../card/due-date.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { editInPlace, field } from "../forms.js";
import { boardUrl, link, refresh } from "../router.js";
import { makeDraggable } from "./drag.js";
import { labelChip } from "./labels.js";

function badge(text) {
  return h("p", { class: "badge" }, text);
}

function cardBadges(card) {
  const badges = card.labels.map(labelChip);
  if (card.due_on) {
    badges.push(dueBadge(card));
  }
  if (card.has_description) {
    badges.push(badge("Has description"));
  }
  if (card.progress.total > 0) {
    badges.push(
      badge(`Checklist ${card.progress.done}/${card.progress.total}`),
    );
  }
  if (card.comment_count > 0) {
    badges.push(badge(plural(card.comment_count, "comment")));
  }
  if (card.attachment_count > 0) {
    badges.push(badge(plural(card.attachment_count, "attachment")));
  }
  return badges.length > 0 && h("div", { class: "badges" }, badges);
}

export function cardTile(board, card) {
  const tile = h(
    "li",
    { class: "card", "data-card-id": card.id },
    link(
      boardUrl(board.id, `/cards/${card.id}`),
      { draggable: "false" },
      card.title,
    ),
    cardBadges(card),
  );
  makeDraggable(tile, card);
  return tile;
}

/** The form at the foot of a list. It stays open so that cards can be added in a row. */
export function cardComposer(list) {
  const id = `add-card-${list.id}`;

  async function addCard(values) {
    await api("POST", `/lists/${list.id}/cards`, values);
    await refresh();
    document.getElementById(id)?.click();
  }

  function openComposer(event) {
    editInPlace(event.currentTarget, {
      fields: field("Card title", h("input", { name: "title" })),
      submit: "Add card",
      save: addCard,
    });
  }

  return h(
    "button",
    { id, class: "quiet add-card", onclick: openComposer },
    "Add a card",
  );
}
