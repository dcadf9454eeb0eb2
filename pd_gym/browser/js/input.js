// Prepares an element for the trusted input events that the driver then sends. Isolated world.
class ActionError extends Error {}

const DIRECT_VALUE_TYPES = parseSet("date time datetime-local month week color range");
const getElement = (node) => (node.nodeType === Node.TEXT_NODE ? node.parentElement : node);
const getControl = (node) => getElement(node).closest("label")?.control ?? getElement(node);

function resolveRef(ref) {
  const node = targets.get(ref);
  if (!node?.isConnected) throw new ActionError("is no longer on the page");
  return node;
}

function getBoundingBoxes(node) {
  const range = node.ownerDocument.createRange();
  range.selectNode(node);
  const boxes = (node.nodeType === Node.TEXT_NODE ? range : node).getClientRects();
  const allBoxes = [...boxes, ...range.getClientRects()];
  return allBoxes.filter((box) => box.width && box.height).slice(0, 4);
}

function isDescendant(inner, outer) {
  for (let node = inner; node; node = node.assignedSlot ?? node.parentNode ?? node.host) {
    if (node === outer) return true;
  }
  return false;
}

function findElementAt(owner, x, y) {
  let hit = owner.elementFromPoint(x, y);
  while (hit?.shadowRoot) {
    const inner = hit.shadowRoot.elementFromPoint(x, y);
    if (!inner || inner === hit) break;
    hit = inner;
  }
  return hit;
}

// Returns the element or text node at a point, descending into frames.
function findNodeAt(owner, x, y) {
  const hit = findElementAt(owner, x, y);
  if (!hit) throw new ActionError("is not part of the page");
  if (hit.contentDocument) {
    const box = hit.getBoundingClientRect();
    return findNodeAt(
      hit.contentDocument,
      x - box.left - hit.clientLeft,
      y - box.top - hit.clientTop,
    );
  }
  const containsPoint = (box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
  return (
    [...hit.childNodes].find(
      (node) => refs.has(node) && getBoundingBoxes(node).some(containsPoint),
    ) ?? hit
  );
}

// Converts a point of a frame to the top window. `cover` is an element that covers the frame.
function toTopWindowPoint(view, x, y) {
  for (; view.frameElement; view = view.parent) {
    const frame = view.frameElement;
    const [box, style] = [frame.getBoundingClientRect(), getStyle(frame)];
    x += box.left + frame.clientLeft + parseFloat(style.paddingLeft);
    y += box.top + frame.clientTop + parseFloat(style.paddingTop);
    const hit = findElementAt(frame.ownerDocument, x, y);
    if (hit !== frame) return { cover: hit };
  }
  return { point: { x, y } };
}

// Returns a point in the top window at which a mouse event hits `node`.
function findHitPoint(node, fraction) {
  const element = getElement(node);
  // Before or after a text is in that half of the row that holds it.
  if (fraction !== 0.5 && normalizeText(element.textContent) === normalizeText(node.textContent))
    node = element;
  const candidates = [node, ...(element.matches(CONTROL_SELECTOR) ? (element.labels ?? []) : [])];
  const offsets = [
    [fraction, fraction],
    [0.1, 0.5],
    [0.9, 0.5],
    [0.5, 0.1],
    [0.5, 0.9],
  ];
  let cover = null;
  for (const block of [null, "center", "start", "end"]) {
    if (block) element.scrollIntoView({ block, inline: "center", behavior: "instant" });
    for (const candidate of candidates) {
      for (const box of getBoundingBoxes(candidate)) {
        for (const [dx, dy] of block || fraction === 0.5 ? offsets : offsets.slice(0, 1)) {
          const [x, y] = [box.left + box.width * dx, box.top + box.height * dy];
          const hit = findElementAt(element.ownerDocument, x, y);
          cover = hit ?? cover;
          if (!candidates.some((item) => isDescendant(hit, getElement(item)))) continue;
          const outer = toTopWindowPoint(element.ownerDocument.defaultView, x, y);
          if (outer.point) return outer.point;
          cover = outer.cover;
        }
      }
    }
  }
  throw new ActionError(
    cover ? `is covered by "${normalizeText(cover.innerText).slice(0, 60)}"` : "is not visible",
  );
}

function requireEnabled(node) {
  if (getControl(node).matches(":disabled")) throw new ActionError("is disabled");
  return node;
}

function dispatchChangeEvents(element) {
  for (const name of ["input", "change"]) element.dispatchEvent(new Event(name, { bubbles: true }));
}

const OPERATIONS = {
  point: (node, fraction) => findHitPoint(node, fraction),
  click: (node) => findHitPoint(requireEnabled(node), 0.5),
  boxes: (node) => getBoundingBoxes(node).map((box) => [box.left, box.top, box.right, box.bottom]),
  identify(node) {
    while (node && !targets.has(refs.get(node))) node = node.parentNode ?? node.host;
    return node ? refs.get(node) : 0;
  },
  focus: (node) =>
    void (getControl(node).closest(`${CONTROL_SELECTOR},[tabindex]`) ?? getControl(node)).focus(),
  type(node, text) {
    const field = getControl(requireEnabled(node));
    const isEditor = field.isContentEditable;
    const isTextField = field.matches("input,textarea") && !BUTTON_ROLES.has(getRole(field));
    if (!isEditor && !isTextField) throw new ActionError("is not a text field");
    if (field.readOnly) throw new ActionError("is read-only");
    field.focus();
    if (field.getRootNode().activeElement !== field)
      throw new ActionError("does not take the focus");
    if (isEditor) return field.ownerDocument.getSelection().selectAllChildren(field) ?? "insert";
    if (!DIRECT_VALUE_TYPES.has(field.type)) return field.select() ?? "insert";
    const oldValue = field.value;
    field.value = text;
    if (text && !field.value) {
      field.value = oldValue;
      throw new ActionError(`needs a ${field.type} in ISO form`);
    }
    dispatchChangeEvents(field);
  },
  select(node, text) {
    const field = getControl(requireEnabled(node));
    if (field.localName !== "select")
      throw new ActionError("is not a drop-down list; click it instead");
    const options = [...field.options].filter((option) => !option.disabled);
    const matchingOption = options.find(
      (option) => normalizeText(option.label) === normalizeText(text),
    );
    if (!matchingOption) {
      const labels = options.map((option) => normalizeText(option.label)).join(", ");
      throw new ActionError(`has no option "${text}"; it has: ${labels.slice(0, 3000)}`);
    }
    field.focus();
    matchingOption.selected = field.multiple ? !matchingOption.selected : true;
    dispatchChangeEvents(field);
  },
  scroll(node, direction) {
    isFramePending = true;
    const [dx, dy] = { up: [0, -1], down: [0, 1], left: [-1, 0], right: [1, 0] }[direction] ?? [];
    let box = node && getElement(node);
    if (dy === undefined) return box.scrollIntoView({ block: "center", behavior: "instant" });
    for (; ; box = box.parentElement) {
      const scroller = box ?? document.scrollingElement;
      const before = scroller.scrollTop + scroller.scrollLeft;
      const [left, top] = [dx * scroller.clientWidth * 0.8, dy * scroller.clientHeight * 0.8];
      scroller.scrollBy({ left, top, behavior: "instant" });
      if (!box || before !== scroller.scrollTop + scroller.scrollLeft) return;
    }
  },
};

function prepareElement({ operation, ref, argument }) {
  try {
    const point = Array.isArray(ref) && { x: ref[0], y: ref[1] };
    if (point && (operation === "point" || operation === "click"))
      return JSON.stringify({ result: point });
    const node = point ? findNodeAt(document, ...ref) : ref ? resolveRef(ref) : null;
    return JSON.stringify({ result: OPERATIONS[operation](node, argument) });
  } catch (error) {
    if (!(error instanceof ActionError)) throw error;
    return JSON.stringify({ errorMessage: error.message.toWellFormed() });
  }
}
