import { api } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { refresh } from "../router.js";
import { toast } from "../toast.js";

async function shiftList(list, direction) {
  const result = await api("POST", `/lists/${list.id}/shift`, { direction });
  await refresh();
  toast(`Moved ${list.title} to position ${result.position}`);
}

async function sortList(list) {
  const result = await api("POST", `/lists/${list.id}/sort`);
  await refresh();
  toast(`Sorted ${plural(result.sorted, "card")} by title`);
}

async function archiveList(list) {
  const result = await api("POST", `/lists/${list.id}/archive`);
  await refresh();
  toast(`Archived the list ${result.title}`);
}

function menuItem(label, action, disabled = false) {
  return h("button", { role: "menuitem", onclick: action, disabled }, label);
}

export function listMenu(board, list, startRenaming) {
  const trigger = h(
    "button",
    {
      class: "quiet",
      "aria-label": `Actions for ${list.title}`,
      "aria-haspopup": "menu",
      "aria-expanded": false,
      onclick: toggle,
    },
    "⋯",
  );
  const wrapper = h(
    "div",
    { class: "menu-anchor", onkeydown: handleKey, onfocusout: closeOnLeave },
    trigger,
  );
  let menu = null;

  function toggle() {
    if (menu) {
      close();
      return;
    }
    menu = h(
      "div",
      { role: "menu", class: "menu", "aria-label": list.title, onclick: close },
      menuItem("Rename list", startRenaming),
      menuItem(
        "Move left",
        shiftList.bind(null, list, "left"),
        list === board.lists.at(0),
      ),
      menuItem(
        "Move right",
        shiftList.bind(null, list, "right"),
        list === board.lists.at(-1),
      ),
      menuItem(
        "Sort by title",
        sortList.bind(null, list),
        list.cards.length < 2,
      ),
      menuItem("Archive list", archiveList.bind(null, list)),
    );
    wrapper.append(menu);
    trigger.setAttribute("aria-expanded", true);
    menu.firstChild.focus();
  }

  function close() {
    const closing = menu;
    menu = null;
    closing?.remove();
    trigger.setAttribute("aria-expanded", false);
  }

  function closeOnLeave(event) {
    if (!wrapper.contains(event.relatedTarget)) {
      close();
    }
  }

  function handleKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") {
      trigger.focus();
      close();
    } else if (menu && step) {
      event.preventDefault();
      const items = [...menu.querySelectorAll(":enabled")];
      items.at((items.indexOf(event.target) + step) % items.length).focus();
    }
  }
  return wrapper;
}
