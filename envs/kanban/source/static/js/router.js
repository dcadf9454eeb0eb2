import { h } from "./dom.js";

let renderPage = null;

export function startRouter(render) {
  renderPage = render;
  window.addEventListener("popstate", refresh);
  return refresh();
}

/** Load the current address again and redraw it. */
export function refresh() {
  return renderPage(parseRoute(location.pathname));
}

export function navigate(url) {
  if (url !== location.pathname + location.search) {
    history.pushState(null, "", url);
  }
  return refresh();
}

function parseRoute(path) {
  const match = path.match(/^\/boards\/(\d+)(?:\/cards\/(\d+)|\/(\w+))?$/);
  return { path, boardId: match?.[1], cardId: match?.[2], panel: match?.[3] };
}

/** An address within a board that keeps the current filter. */
export function boardUrl(boardId, suffix = "") {
  return `/boards/${boardId}${suffix}${location.search}`;
}

export function link(href, props, ...children) {
  function follow(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) {
      return;
    }
    event.preventDefault();
    navigate(href);
  }
  return h("a", { ...props, href, onclick: follow }, children);
}
