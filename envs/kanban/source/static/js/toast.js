import { fill, h } from "./dom.js";

const LIFETIME_MS = 4000;
const region = document.getElementById("toasts");
let timer = null;

export function toast(message) {
  clearTimeout(timer);
  fill(region, h("p", { class: "toast" }, message));
  timer = setTimeout(dismiss, LIFETIME_MS);
}

function dismiss() {
  fill(region);
}

/** A modal dialog makes the rest of the page inert, so toasts move inside it. */
export function showToastsIn(container) {
  if (region.parentNode !== container) {
    container.append(region);
  }
}
