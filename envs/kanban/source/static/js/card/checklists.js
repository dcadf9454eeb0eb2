import { api } from "../api.js";
import { h, section } from "../dom.js";
import { formatDate, plural } from "../format.js";
import { editInPlace, field, form, submitButton } from "../forms.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

function itemRow(item) {
  async function tickItem(event) {
    await api("PUT", `/items/${item.id}/done`, { done: event.target.checked });
    await refresh();
  }

  async function convertItem() {
    const result = await api("POST", `/items/${item.id}/convert`);
    await refresh();
    toast(`${item.text} is now a card in ${result.list_title}`);
  }

  return h(
    "li",
    { class: "spread" },
    h(
      "label",
      { class: item.done ? "check done" : "check" },
      h("input", {
        id: `item-${item.id}`,
        type: "checkbox",
        checked: Boolean(item.done),
        onchange: tickItem,
      }),
      item.text,
    ),
    h(
      "button",
      {
        class: "quiet",
        "aria-label": `Convert ${item.text} to a card`,
        onclick: convertItem,
      },
      "Convert",
    ),
  );
}

function itemForm(checklist) {
  async function addItem(values) {
    await api("POST", `/checklists/${checklist.id}/items`, values);
    await refresh();
  }
  return form(
    { class: "row wrap" },
    addItem,
    h("input", {
      id: `new-item-${checklist.id}`,
      class: "grow",
      name: "text",
      "aria-label": "New item",
      placeholder: "New item",
    }),
    submitButton("Add item"),
  );
}

function progressBar(done, total) {
  const percent = Math.round((100 * done) / total);
  return h(
    "div",
    { class: "row" },
    h("progress", {
      class: "grow",
      max: 100,
      value: percent,
      "aria-label": "Progress",
    }),
    h("p", { class: "muted" }, `${done} of ${total} done (${percent}%)`),
  );
}

function hideButton(checklist) {
  async function toggleHidden() {
    await api("PUT", `/checklists/${checklist.id}/hide-done`, {
      hidden: !checklist.hide_done,
    });
    await refresh();
  }
  return h(
    "button",
    { id: `hide-${checklist.id}`, onclick: toggleHidden },
    checklist.hide_done ? "Show completed" : "Hide completed",
  );
}

function hiddenNotice(checklist, count) {
  async function clearHidden() {
    const result = await api("POST", `/checklists/${checklist.id}/clear`);
    await refresh();
    toast(`Cleared ${plural(result.cleared, "item")}`);
  }
  return h(
    "div",
    { class: "spread note" },
    h("p", { class: "muted" }, `${plural(count, "completed item")} hidden`),
    h("button", { class: "quiet", onclick: clearHidden }, "Clear hidden items"),
  );
}

function clearedRow(item) {
  async function reopenItem() {
    const result = await api("POST", `/items/${item.id}/reopen`);
    await refresh();
    toast(`Reopened ${result.text}`);
  }
  return h(
    "li",
    { class: "spread" },
    h(
      "p",
      { class: "muted" },
      `${item.text}, cleared ${formatDate(item.cleared_on)}`,
    ),
    h(
      "button",
      {
        class: "quiet",
        "aria-label": `Reopen ${item.text}`,
        onclick: reopenItem,
      },
      "Reopen",
    ),
  );
}

function clearedItems(checklist) {
  return h(
    "ul",
    { class: "note", "aria-label": "Cleared items" },
    checklist.cleared.map(clearedRow),
  );
}

function checklistBlock(checklist) {
  async function deleteChecklist() {
    if (!confirm(`Delete the checklist ${checklist.title}?`)) {
      return;
    }
    const result = await api("DELETE", `/checklists/${checklist.id}`);
    await refresh();
    toast(`Deleted the checklist ${result.title}`);
  }

  const { items } = checklist;
  const open = items.filter((item) => !item.done);
  const doneCount = items.length - open.length;
  const shown = checklist.hide_done ? open : items;
  return h(
    "section",
    { class: "checklist", "aria-label": checklist.title },
    h(
      "div",
      { class: "row" },
      h("h4", { class: "grow" }, checklist.title),
      doneCount > 0 && hideButton(checklist),
      h(
        "button",
        { class: "danger", onclick: deleteChecklist },
        "Delete checklist",
      ),
    ),
    items.length > 0 && progressBar(doneCount, items.length),
    shown.length > 0 && h("ul", {}, shown.map(itemRow)),
    shown.length < items.length && hiddenNotice(checklist, doneCount),
    checklist.cleared.length > 0 && clearedItems(checklist),
    itemForm(checklist),
  );
}

export function checklistsSection(card) {
  async function addChecklist(values) {
    const checklist = await api("POST", `/cards/${card.id}/checklists`, values);
    await refresh();
    document.getElementById(`new-item-${checklist.id}`)?.focus();
  }

  function openChecklistForm(event) {
    editInPlace(event.currentTarget, {
      fields: field("Checklist title", h("input", { name: "title" })),
      submit: "Create checklist",
      save: addChecklist,
    });
  }

  return section(
    "Checklists",
    card.checklists.map(checklistBlock),
    h("button", { onclick: openChecklistForm }, "Add a checklist"),
  );
}
