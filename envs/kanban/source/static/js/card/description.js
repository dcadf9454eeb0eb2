import { api } from "../api.js";
import { h, section } from "../dom.js";
import { editInPlace, field } from "../forms.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

function descriptionText(card) {
  if (!card.description) {
    return h("p", { class: "muted" }, "No description yet.");
  }
  const paragraphs = card.description.split(/\n\s*\n/);
  return paragraphs.map((text) => h("p", { class: "prose" }, text));
}

export function descriptionSection(card) {
  async function saveDescription(values) {
    const result = await api("PUT", `/cards/${card.id}/description`, values);
    await refresh();
    toast(result.description ? "Description saved" : "Description removed");
  }

  function startEditing(event) {
    editInPlace(event.currentTarget.parentNode, {
      fields: field(
        "Card description",
        h("textarea", { name: "description", rows: 4 }, card.description),
      ),
      submit: "Save description",
      save: saveDescription,
    });
  }

  return section(
    "Description",
    h(
      "div",
      { class: "block" },
      descriptionText(card),
      h("button", { onclick: startEditing }, "Edit description"),
    ),
  );
}
