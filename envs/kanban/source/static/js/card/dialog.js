import { api } from "../api.js";
import { fill, h } from "../dom.js";
import { formatDate } from "../format.js";
import { editInPlace, field } from "../forms.js";
import { boardUrl, navigate, refresh } from "../router.js";
import { showToastsIn, toast } from "../toast.js";
import { actionsSection } from "./actions.js";
import { attachmentsSection } from "./attachments.js";
import { checklistsSection } from "./checklists.js";
import { commentsSection } from "./comments.js";
import { descriptionSection } from "./description.js";
import { dueDateSection } from "./due-date.js";
import { labelsSection } from "./labels.js";

let dialog = null;
let shownCard = null;

function leaveCard(event) {
  event.preventDefault();
  navigate(boardUrl(shownCard.board_id));
}

function cardTitle(card) {
  async function rename(values) {
    const result = await api("PUT", `/cards/${card.id}/title`, values);
    await refresh();
    toast(`Card renamed to ${result.title}`);
  }

  function startRenaming(event) {
    editInPlace(event.currentTarget.parentNode, {
      fields: field(
        "Card title",
        h("input", { name: "title", value: card.title }),
      ),
      submit: "Save",
      save: rename,
    });
  }

  return h(
    "div",
    { class: "row" },
    h("h2", {}, card.title),
    h("button", { class: "quiet", onclick: startRenaming }, "Rename card"),
  );
}

function cardHeader(card) {
  return h(
    "div",
    { class: "card-header" },
    h(
      "button",
      {
        id: "close-card",
        class: "quiet close",
        "aria-label": "Close card",
        onclick: leaveCard,
      },
      "×",
    ),
    cardTitle(card),
    h(
      "p",
      { class: "muted" },
      `In list ${card.list_title}, added ${formatDate(card.created_on)}`,
    ),
    Boolean(card.archived) &&
      h("p", { class: "error" }, "This card is archived."),
  );
}

export function showCardDialog(board, card) {
  shownCard = card;
  if (!dialog) {
    dialog = h(
      "dialog",
      { oncancel: leaveCard },
      h("div", { class: "card-detail" }),
    );
    document.body.append(dialog);
  }
  dialog.setAttribute("aria-label", card.title);
  fill(
    dialog.firstChild,
    cardHeader(card),
    h(
      "div",
      { class: "column" },
      descriptionSection(card),
      checklistsSection(card),
      attachmentsSection(card),
      commentsSection(card),
    ),
    h(
      "div",
      { class: "column" },
      labelsSection(board, card),
      dueDateSection(card),
      !card.archived && actionsSection(board, card),
    ),
  );
  showToastsIn(dialog);
  if (!dialog.open) {
    dialog.showModal();
  }
}

export function closeCardDialog() {
  if (!dialog) {
    return;
  }
  showToastsIn(document.body);
  dialog.close();
  dialog.remove();
  dialog = null;
  document.querySelector(`[data-card-id="${shownCard.id}"] a`)?.focus();
}
