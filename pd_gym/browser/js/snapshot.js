// Runs in an isolated world, where no script of the page can change what it sees.
// A snapshot is a list of [depth, role, name, ref, states, value, hint], in reading order.
// Elements with no role leave no line, so wrappers and class names make no difference.
const MAX_NODES = 20000;
const MAX_TEXT = 20000;
const parseMap = (text) =>
  new Map(
    text
      .trim()
      .split(/\s+/)
      .map((pair) => pair.split(":")),
  );
const parseSet = (text) => new Set(text.trim().split(/\s+/));

const TAG_ROLES = parseMap(`
  button:button summary:button textarea:textbox select:combobox img:img h1:heading h2:heading
  h3:heading h4:heading h5:heading h6:heading ul:list ol:list menu:list li:listitem table:table
  tr:row td:cell th:columnheader nav:navigation main:main aside:complementary article:article
  dialog:dialog fieldset:group details:group output:status progress:progressbar meter:meter
  iframe:iframe form:form section:region canvas:img`);
const INPUT_ROLES = parseMap(`
  button:button submit:button reset:button image:button file:button checkbox:checkbox radio:radio
  range:slider number:spinbutton search:searchbox`);
const FIELD_ROLES = parseSet("textbox searchbox combobox spinbutton slider listbox");
const BUTTON_ROLES = parseSet(`
  button link checkbox radio switch tab menuitem menuitemcheckbox menuitemradio option treeitem`);
const LEAF_ROLES = parseSet("img progressbar meter");
const TEXT_CONTAINER_ROLES = parseSet(
  "heading cell columnheader rowheader gridcell listitem status alert",
);
const ROLES_REQUIRING_NAME = parseSet("form region img");
const IGNORED_ROLES = parseSet("none presentation generic paragraph separator rowgroup");
const SKIPPED_TAGS = parseSet("script style template noscript head datalist metadata title desc");
const CONTROL_SELECTOR = "a[href],button,input:not([type=hidden]),select,textarea";

const refs = new WeakMap();
let targets = new Map();
let nextRef = 1;

const normalizeText = (text) =>
  (text ?? "").replace(/\s+/g, " ").trim().slice(0, MAX_TEXT).toWellFormed();
const getStyle = (element) => element.ownerDocument.defaultView.getComputedStyle(element);
const isInline = (style) => style.display === "inline" || style.display === "contents";
const isRendered = (element) => element.checkVisibility({ visibilityProperty: true });

function getChildren(node) {
  if (node.localName === "slot" && node.assignedNodes().length) return node.assignedNodes();
  if (node.localName === "iframe")
    return node.contentDocument?.body ? [node.contentDocument.body] : [];
  if (node.localName === "details" && !node.open) return node.querySelectorAll(":scope > summary");
  return (node.shadowRoot ?? node).childNodes;
}

function isHidden(element, style) {
  return (
    SKIPPED_TAGS.has(element.localName) ||
    style.display === "none" ||
    element.getAttribute("aria-hidden") === "true" ||
    element.hasAttribute("inert")
  );
}

function getTextContent(node, inLabel) {
  let text = "";
  for (const child of getChildren(node)) {
    if (child.nodeType === Node.TEXT_NODE) text += child.data;
    if (
      child.nodeType !== Node.ELEMENT_NODE ||
      (inLabel && child.matches(CONTROL_SELECTOR) && !child.href)
    )
      continue;
    const style = getStyle(child);
    if (isHidden(child, style) || style.visibility === "hidden") continue;
    const inner =
      child.getAttribute("aria-label") ??
      child.getAttribute("alt") ??
      getTextContent(child, inLabel);
    text += isInline(style) && child.localName !== "br" ? inner : ` ${inner} `;
  }
  return text;
}

function getRole(element) {
  const explicitRole = element.getAttribute("role")?.trim().split(" ")[0].toLowerCase();
  if (explicitRole && /^[a-z]+$/.test(explicitRole))
    return IGNORED_ROLES.has(explicitRole) ? "" : explicitRole;
  const tag = element.localName;
  if (tag === "input") return INPUT_ROLES.get(element.type) ?? "textbox";
  if (tag === "a") return element.hasAttribute("href") ? "link" : "";
  if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
  return TAG_ROLES.get(tag) ?? "";
}

function getLabel(element) {
  const root = element.getRootNode();
  const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const labelElements = ids.map((id) => root.getElementById(id)).filter(Boolean);
  const labels = element.matches(CONTROL_SELECTOR) ? [...(element.labels ?? [])] : [];
  const isButtonInput =
    element.localName === "input" && /^(button|submit|reset)$/.test(element.type);
  return (
    normalizeText(labelElements.map((source) => getTextContent(source, true)).join(" ")) ||
    normalizeText(element.getAttribute("aria-label")) ||
    normalizeText(labels.map((label) => getTextContent(label, true)).join(" ")) ||
    normalizeText(isButtonInput ? element.value || element.type : element.getAttribute("alt"))
  );
}

function getHint(element) {
  for (const source of [element, element.firstElementChild]) {
    for (const key of ["name", "href", "id", "class"]) {
      const value = normalizeText(source?.getAttribute(key));
      if (value && value !== "#") return `${key}=${value.slice(0, 80)}`;
    }
  }
  return "";
}

function getStates(element, role) {
  const hasAriaState = (name) =>
    ![null, "", "false"].includes(element.getAttribute(`aria-${name}`));
  const states = ["checked", "pressed", "selected", "expanded", "current"].filter(hasAriaState);
  if (element.localName === "input") {
    if (element.checked && !states.includes("checked")) states.push("checked");
    const defaultTypes = ["text", "search", "number", "submit", "button", role];
    if (!defaultTypes.includes(element.type)) states.push(`type=${element.type}`);
  }
  if (element.matches("details[open] > summary")) states.push("expanded");
  if (element.matches(":disabled") || hasAriaState("disabled")) states.push("disabled");
  if (element.getAttribute("draggable") === "true") states.push("draggable");
  return states;
}

function getValue(element, role) {
  if (element.localName === "select")
    return [...element.selectedOptions].map((o) => o.label).join(", ");
  if (element.localName === "input" && element.type === "file") return element.files[0]?.name ?? "";
  if (element.hasAttribute("aria-valuenow")) return element.getAttribute("aria-valuenow");
  if (!FIELD_ROLES.has(role) && !LEAF_ROLES.has(role)) return "";
  if (element.type === "password") return "•".repeat(element.value.length);
  return String(element.value ?? (element.isContentEditable ? element.innerText : ""));
}

function captureSnapshot(firstRef) {
  nextRef = Math.max(nextRef, firstRef);
  targets = new Map();
  const nodes = [];
  let textRun = null;

  const assignRef = (node) => {
    if (!refs.has(node)) refs.set(node, nextRef++);
    targets.set(refs.get(node), node);
    return refs.get(node);
  };
  const flushText = () => {
    const text = textRun && normalizeText(textRun.text);
    if (text)
      nodes.push([textRun.depth, "text", text, assignRef(textRun.node), textRun.states, "", ""]);
    textRun = null;
  };
  const addText = (node, depth, activeStates) => {
    if (!textRun && !node.data.trim()) return;
    textRun ??= { node, depth, text: "", states: activeStates };
    textRun.text += node.data;
  };

  function visitChildren(element, style, depth, activeStates, omitsText) {
    for (const child of getChildren(element)) {
      if (nodes.length >= MAX_NODES) return;
      if (child.nodeType === Node.ELEMENT_NODE) visitElement(child, depth, activeStates, omitsText);
      else if (child.nodeType === Node.TEXT_NODE && !omitsText && style.visibility === "visible") {
        addText(child, depth, activeStates);
      }
    }
  }

  function visitElement(element, depth, inherited, omitsText) {
    const style = getStyle(element);
    if (isHidden(element, style)) return;
    const localStates = [];
    if (style.textDecorationLine.includes("line-through")) localStates.push("struck");
    if (style.cursor === "pointer" || element.hasAttribute("onclick"))
      localStates.push("clickable");
    const newStates = localStates.filter((state) => !inherited.includes(state));
    const activeStates = newStates.length ? [...inherited, ...newStates] : inherited;

    // A label names its control, and replaces a control that is not rendered.
    const control = element.localName === "label" ? element.control : null;
    const subject = control && !isRendered(control) ? control : element;
    const isVisible = style.visibility === "visible";
    let role = isVisible ? getRole(subject) : "";
    if (ROLES_REQUIRING_NAME.has(role) && !getLabel(element)) role = "";
    const omitsChildText = omitsText || Boolean(control && !control.hasAttribute("aria-label"));
    const isPlainElement =
      isVisible && !role && !control && !element.querySelector(CONTROL_SELECTOR);
    if (
      isPlainElement &&
      newStates.includes("clickable") &&
      !normalizeText(getTextContent(element))
    )
      role = "button";
    if (isVisible && !role && element.getAttribute("draggable") === "true") role = "group";
    if (!role) {
      const breaksText = !isInline(style) || newStates.length || element.localName === "br";
      if (breaksText) flushText();
      visitChildren(element, style, depth, activeStates, omitsChildText);
      if (breaksText) flushText();
      return;
    }

    flushText();
    const states = getStates(subject, role);
    if (activeStates.includes("struck")) states.push("struck");
    const value = getValue(subject, role).slice(0, MAX_TEXT).toWellFormed();
    const entry = [depth, role, getLabel(subject), assignRef(element), states, value, ""];
    const start = nodes.push(entry);
    const isInteractive = BUTTON_ROLES.has(role) || FIELD_ROLES.has(role);
    const containsControl = subject === element && element.querySelector(CONTROL_SELECTOR);
    if (subject.localName === "select") {
      for (const option of [...subject.options].slice(0, 500)) {
        nodes.push([depth + 1, "option", normalizeText(option.label), 0, [], "", ""]);
      }
    } else if (BUTTON_ROLES.has(role) && !containsControl) {
      const content = normalizeText(getTextContent(element));
      entry[2] ||= content;
      if (
        /[\p{L}\p{N}]/u.test(content) &&
        !entry[2].toLowerCase().includes(content.toLowerCase())
      ) {
        nodes.push([depth + 1, "text", content, 0, [], "", ""]);
      }
    } else if (!LEAF_ROLES.has(role) && !element.matches("input,textarea") && role !== "textbox") {
      visitChildren(element, style, depth + 1, activeStates, false);
      flushText();
      const onlyTextNode =
        nodes.length === start + 1 && nodes[start][1] === "text" ? nodes[start] : null;
      if (onlyTextNode && !entry[2] && TEXT_CONTAINER_ROLES.has(role)) {
        entry[2] = nodes.pop()[2];
        states.push(...onlyTextNode[4].filter((state) => !states.includes(state)));
      } else if (nodes.length === start && !entry[2] && !isInteractive && role !== "cell") {
        nodes.pop();
      }
    }
    if (isInteractive) {
      entry[2] ||= normalizeText(
        subject.getAttribute("placeholder") || subject.getAttribute("title"),
      );
      if (!entry[2]) entry[6] = getHint(subject);
    }
  }

  const root = [...document.querySelectorAll(":modal")].pop() ?? document.body;
  if (root) visitElement(root, 0, [], false);
  flushText();
  const { href } = location;
  return { url: href, title: normalizeText(document.title), nodes: nodes, nextRef };
}
