import { api } from "../api.js";
import { refresh } from "../router.js";

let draggedId = null;

function clearMarkers() {
  for (const element of document.querySelectorAll(".drop-before, .drop-end")) {
    element.classList.remove("drop-before", "drop-end");
  }
}

export function makeDraggable(tile, card) {
  function startDrag(event) {
    draggedId = card.id;
    event.dataTransfer.effectAllowed = "move";
    event.dataTransfer.setData("text/plain", card.title);
    tile.classList.add("dragging");
  }

  function endDrag() {
    draggedId = null;
    tile.classList.remove("dragging");
    clearMarkers();
  }

  tile.draggable = true;
  tile.addEventListener("dragstart", startDrag);
  tile.addEventListener("dragend", endDrag);
}

/** The first card whose middle is below the pointer, or null at the end of the list. */
function tileBelow(column, pointerY) {
  for (const tile of column.querySelectorAll(".card:not(.dragging)")) {
    const box = tile.getBoundingClientRect();
    if (pointerY < box.top + box.height / 2) {
      return tile;
    }
  }
  return null;
}

export function acceptDrops(column, list) {
  function markTarget(event) {
    if (draggedId === null) {
      return;
    }
    event.preventDefault();
    clearMarkers();
    const tile = tileBelow(column, event.clientY);
    (tile ?? column).classList.add(tile ? "drop-before" : "drop-end");
  }

  async function dropCard(event) {
    if (draggedId === null) {
      return;
    }
    event.preventDefault();
    const tile = tileBelow(column, event.clientY);
    await api("POST", `/cards/${draggedId}/drop`, {
      list_id: list.id,
      before_id: tile ? Number(tile.dataset.cardId) : null,
    });
    await refresh();
  }

  column.addEventListener("dragenter", markTarget);
  column.addEventListener("dragover", markTarget);
  column.addEventListener("drop", dropCard);
}
