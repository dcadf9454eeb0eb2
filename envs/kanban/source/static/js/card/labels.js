import { api } from "../api.js";
import { COLORS } from "../board/labels.js";
import { h, section } from "../dom.js";
import { editInPlace, field } from "../forms.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

function labelToggle(card, label) {
  async function toggleLabel(event) {
    const applied = event.target.checked;
    await api("PUT", `/cards/${card.id}/labels/${label.id}`, { applied });
    await refresh();
    toast(`${applied ? "Added" : "Removed"} the label ${label.name}`);
  }
  const checked = card.labels.some(({ id }) => id === label.id);
  return h(
    "li",
    {},
    h(
      "label",
      { class: `check badge ${label.color}` },
      h("input", {
        id: `label-${label.id}`,
        type: "checkbox",
        checked,
        onchange: toggleLabel,
      }),
      label.name,
    ),
  );
}

function colorOption([value, name]) {
  return h("option", { value }, name);
}

function newLabelButton(board) {
  async function createLabel(values) {
    await api("POST", `/boards/${board.id}/labels`, values);
    await refresh();
  }

  function openLabelForm(event) {
    editInPlace(event.currentTarget, {
      fields: [
        field("Label name", h("input", { name: "name" })),
        field(
          "Colour",
          h(
            "select",
            { name: "color" },
            Object.entries(COLORS).map(colorOption),
          ),
        ),
      ],
      submit: "Create label",
      save: createLabel,
    });
  }

  return h("button", { onclick: openLabelForm }, "New label");
}

export function labelsSection(board, card) {
  const toggles = board.labels.map((label) => labelToggle(card, label));
  return section(
    "Labels",
    toggles.length > 0 && h("ul", { class: "stack" }, toggles),
    newLabelButton(board),
  );
}
