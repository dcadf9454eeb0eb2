/** Build an element. `on…` props are listeners; strings become text nodes. */
export function h(tag, props, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value === null || value === undefined) {
      continue;
    }
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (name.startsWith("aria-") || typeof value !== "boolean") {
      element.setAttribute(name, value);
    } else {
      element.toggleAttribute(name, value);
    }
  }
  fill(element, children);
  return element;
}

/** Replace the children of an element, skipping null, undefined and false. */
export function fill(element, ...children) {
  const nodes = children.flat(Infinity).filter(isRenderable);
  element.replaceChildren(...nodes);
}

function isRenderable(child) {
  return child !== null && child !== undefined && child !== false;
}

/** A section named after its heading. */
export function section(title, ...children) {
  return h(
    "section",
    { "aria-label": title, class: "block" },
    h("h3", {}, title),
    children,
  );
}
