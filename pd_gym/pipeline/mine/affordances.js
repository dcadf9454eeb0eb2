// Returns DOM properties beyond the snapshot, for each ref. They only guide the crawler's choice of
// steps: locators and signals never use them. Runs in the world of browser/js/snapshot.js.
(() => {
  const forms = new Map();
  const affordances = {};
  for (const [ref, node] of targets) {
    const element = getControl(node);
    const form = element.closest("form") ?? element.form;
    if (form && !forms.has(form)) forms.set(form, forms.size + 1);
    const path = [];
    for (let ancestor = element; ancestor && path.length < 4; ancestor = ancestor.parentElement) {
      path.push(`${ancestor.localName}.${ancestor.classList[0] ?? ""}`);
    }
    affordances[ref] = {
      form: forms.get(form) ?? 0,
      submits: Boolean(form) && /^(submit|image)$/.test(element.type),
      required: Boolean(element.required),
      is_read_only:
        Boolean(element.readOnly) ||
        !(element.matches("input,textarea") || element.isContentEditable),
      is_draggable:
        /move|grab/.test(getStyle(element).cursor) &&
        !/move|grab/.test(getStyle(element.parentElement ?? element).cursor),
      is_multiple: Boolean(element.multiple),
      is_multiline: element.localName === "textarea" || element.isContentEditable,
      href: element.localName === "a" ? String(element.href).replace(location.origin, "") : "",
      key: element.getAttribute("name") ?? "",
      css_path: path.join(" "),
    };
  }
  return JSON.stringify(affordances);
})
