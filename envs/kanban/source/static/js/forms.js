import { ApiError } from "./api.js";
import { h } from "./dom.js";

export function field(label, control) {
  control.setAttribute("aria-label", label);
  return h(
    "label",
    { class: "field" },
    h("span", { "aria-hidden": true }, label),
    control,
  );
}

export function submitButton(label) {
  return h("button", { type: "submit", class: "primary" }, label);
}

/** A form that hands its values to `save` and shows the server's objections. */
export function form(props, save, ...children) {
  const element = h(
    "form",
    { ...props, novalidate: true, autocomplete: "off", onsubmit: submit },
    children,
  );
  let saving = false;

  async function submit(event) {
    event.preventDefault();
    if (saving) {
      return;
    }
    saving = true;
    element.querySelector(".error")?.remove();
    try {
      await save(Object.fromEntries(new FormData(element)));
    } catch (error) {
      if (!(error instanceof ApiError)) {
        throw error;
      }
      element.append(h("p", { role: "alert", class: "error" }, error.message));
    } finally {
      saving = false;
    }
  }
  return element;
}

/** Swap `anchor` for a form until the form is saved or cancelled. */
export function editInPlace(anchor, { fields, submit, save }) {
  const editor = form(
    { class: "editor", onkeydown: cancelOnEscape },
    save,
    fields,
    h(
      "div",
      { class: "row" },
      submitButton(submit),
      h("button", { type: "button", onclick: cancel }, "Cancel"),
    ),
  );

  function cancel() {
    editor.replaceWith(anchor);
    (anchor.querySelector("button") ?? anchor).focus();
  }

  function cancelOnEscape(event) {
    if (event.key === "Escape") {
      event.preventDefault();
      cancel();
    }
  }

  anchor.replaceWith(editor);
  const first = editor.querySelector("input, textarea, select");
  first.focus();
  first.select?.();
}
