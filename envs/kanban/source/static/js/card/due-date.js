import { api } from "../api.js";
import { h, section } from "../dom.js";
import { formatDate } from "../format.js";
import { editInPlace, field } from "../forms.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

const STATUSES = {
  upcoming: { note: "", color: "" },
  soon: { note: " (soon)", color: "yellow" },
  overdue: { note: " (overdue)", color: "red" },
  complete: { note: " (complete)", color: "green" },
};

export function dueBadge(card) {
  const { note, color } = STATUSES[card.due_status];
  return h(
    "p",
    { class: `badge ${color}` },
    `Due ${formatDate(card.due_on)}${note}`,
  );
}

function dueControls(card) {
  async function toggleComplete(event) {
    const result = await api("PUT", `/cards/${card.id}/due/done`, {
      done: event.target.checked,
    });
    await refresh();
    toast(result.done ? "Marked as complete" : "Marked as not complete");
  }

  async function removeDueDate() {
    await api("DELETE", `/cards/${card.id}/due`);
    await refresh();
    toast("Due date removed");
  }

  return [
    dueBadge(card),
    h(
      "label",
      { class: "check" },
      h("input", {
        id: "due-done",
        type: "checkbox",
        checked: Boolean(card.due_done),
        onchange: toggleComplete,
      }),
      "Complete",
    ),
    h("button", { onclick: removeDueDate }, "Remove due date"),
  ];
}

export function dueDateSection(card) {
  async function saveDueDate(values) {
    const result = await api("PUT", `/cards/${card.id}/due`, values);
    await refresh();
    toast(`Due date set to ${formatDate(result.due_on)}`);
  }

  function startEditing(event) {
    editInPlace(event.currentTarget, {
      fields: field(
        "Due on",
        h("input", { type: "date", name: "due_on", value: card.due_on }),
      ),
      submit: "Save date",
      save: saveDueDate,
    });
  }

  return section(
    "Due date",
    card.due_on && dueControls(card),
    h(
      "button",
      { onclick: startEditing },
      card.due_on ? "Change due date" : "Set due date",
    ),
  );
}
