// Return the CSS path of the element with this ref in the last snapshot.
(ref) => {
  const node = window.benchTargets.get(ref);
  const parts = [];
  for (let element = node.nodeType === Node.TEXT_NODE ? node.parentElement : node; element; element = element.parentElement) {
    const siblings = [...(element.parentElement?.children ?? [element])].filter((child) => child.localName === element.localName);
    parts.unshift(`${element.localName}:nth-of-type(${siblings.indexOf(element) + 1})`);
  }
  return parts.join(" > ");
}
