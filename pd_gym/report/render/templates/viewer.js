// The trajectory viewer. What an agent or an app wrote reaches the page only as textContent.
"use strict";

const $ = (id) => document.getElementById(id);
const { runs, episodes } = JSON.parse($("data").textContent);
const SIDES = ["reference", "current"];
const selection = { episode: 0, step: 0, tab: "transcript" };

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function fillList(list, items, renderItem, onSelect) {
  list.replaceChildren();
  items.forEach((item, index) => {
    const button = createElement("button", "", ...renderItem(item, index));
    button.onclick = () => onSelect(index);
    list.append(button);
  });
}

function markSelected(list, selectedIndex) {
  [...list.children].forEach((button, index) => button.setAttribute("aria-current", index === selectedIndex));
}

function showLines(element, text, getClassName) {
  const lines = document.createDocumentFragment();
  for (const line of text ? text.split("\n") : []) lines.append(createElement("span", getClassName(line), line));
  element.replaceChildren(lines);
}

function saveSelection() {
  history.replaceState(null, "", `#${new URLSearchParams(selection)}`);
}

// Show the last page of each app. Refs differ between the apps, so the comparison ignores them.
function showPages({ steps, thumbnails }, index) {
  const stripRefs = (line) => line.replace(/ ?\[(ref=)?e\d+\]/g, "").trim();
  const stepIndexes = SIDES.map((side) => steps.findLastIndex((step, n) => n <= index && side in step));
  const texts = SIDES.map((side, n) => steps[stepIndexes[n]]?.[side] ?? "");
  SIDES.forEach((side, n) => {
    const otherLines = new Set(texts[1 - n].split("\n").map(stripRefs));
    showLines($(side), texts[n], (line) => (texts[1 - n] && !otherLines.has(stripRefs(line)) ? "only" : ""));
    const stepLabel = stepIndexes[n] < 0 ? "not seen yet" : `step ${stepIndexes[n] + 1}`;
    $(`${side}-title`).replaceChildren(side, createElement("small", "", stepLabel));
    const screenshot = thumbnails[steps[stepIndexes[n]]?.screenshots[side]];
    $(`${side}-screenshot`).hidden = !screenshot;
    if (screenshot) $(`${side}-screenshot`).src = screenshot;
  });
}

function showStep(index) {
  const { steps } = episodes[selection.episode];
  selection.step = Math.max(0, Math.min(index, steps.length - 1));
  const step = steps[selection.step] ?? { result: "No step was saved." };
  for (const part of ["assistant_text", "arguments", "result"]) $(part).textContent = step[part] ?? "";
  $("result").classList.toggle("fail", Boolean(step.error));
  markSelected($("steps"), selection.step);
  showPages(episodes[selection.episode], selection.step);
}

function showTab(name) {
  selection.tab = name;
  for (const button of $("tabs").children) {
    button.setAttribute("aria-current", button.dataset.tab === name);
    $(button.dataset.tab).hidden = button.dataset.tab !== name;
  }
}

function showFailure({ failure, error, outcome }) {
  const [title, reason] = $("failure").children;
  const step = failure?.step ? `, step ${failure.step}` : "";
  $("failure").hidden = !failure && !error;
  $("failure").className = outcome;
  title.textContent = failure?.trace ? `First failure: ${failure.trace}${step}` : "What went wrong";
  reason.textContent = [failure?.reason, error].filter(Boolean).join("\n");
}

function getPatchLineClass(line) {
  if (/^(diff --git|--- |\+\+\+ )/.test(line)) return "file";
  return { "+": "pass", "-": "fail", "@": "hunk" }[line[0]] ?? "";
}

function showEpisode(index, step = 0) {
  selection.episode = episodes[index] ? index : 0;
  const episode = episodes[selection.episode];
  const { outcome, steps } = episode;
  markSelected($("episodes"), selection.episode);
  $("task").replaceChildren(episode.task, createElement("span", `chip ${outcome}`, outcome));
  $("details").textContent = [
    `${runs[episode.run]}, episode ${episode.key}`,
    `reward ${+episode.reward.toFixed(2)}`,
    `chain ${+episode.chain.toFixed(2)}`,
    `${steps.length} steps`,
    `stopped by ${episode.stop_reason}`,
  ].join(" · ");
  const createChip = ({ trace, role, result }) => {
    const element = createElement("span", `chip ${result} ${role}`, trace);
    element.title = `${role}: ${result.replace("_", " ")}`;
    return element;
  };
  const stages = episode.stages.filter(({ role, result }) => role !== "guard" || result !== "pass");
  const guards = episode.stages.length - stages.length;
  $("stages").replaceChildren(...stages.map(createChip));
  if (guards) $("stages").append(createElement("span", "chip pass guard", `${guards} guards`));
  showFailure(episode);
  showLines($("patch"), episode.patch || "Nothing was changed.", getPatchLineClass);
  $("statement").textContent = episode.statement;
  const renderItem = ({ tool, title, error }, n) => [
    createElement("small", "number", String(n + 1)),
    createElement("b", error ? "error" : "", tool),
    createElement("span", "title", title),
  ];
  fillList($("steps"), steps, renderItem, showStep);
  showStep(step);
}

function renderEpisodeItem({ run, task, outcome }) {
  const parts = [createElement("span", "title", task), createElement("span", `chip ${outcome}`, outcome)];
  return runs.length > 1 ? [createElement("span", `key run${run % 6}`), ...parts] : parts;
}

fillList($("episodes"), episodes, renderEpisodeItem, showEpisode);
$("filter").oninput = ({ target }) => {
  const terms = target.value.toLowerCase().split(/\s+/);
  episodes.forEach(({ run, task, outcome }, index) => {
    const text = `${runs[run]} ${task} ${outcome}`.toLowerCase();
    $("episodes").children[index].hidden = !terms.every((term) => text.includes(term));
  });
};
for (const button of $("tabs").children) button.onclick = () => showTab(button.dataset.tab);
$("steps").onkeydown = (event) => {
  const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!offset) return;
  event.preventDefault();
  showStep(selection.step + offset);
  $("steps").children[selection.step].focus();
  saveSelection();
};
document.querySelector(".viewer").onclick = saveSelection;

const hashParameters = new URLSearchParams(location.hash.slice(1));
showEpisode(parseInt(hashParameters.get("episode")) || 0, parseInt(hashParameters.get("step")) || 0);
showTab(["patch", "statement"].includes(hashParameters.get("tab")) ? hashParameters.get("tab") : "transcript");
if (hashParameters.has("episode")) {
  $("steps").children[selection.step]?.scrollIntoView({ block: "center" });
  $("trajectories").scrollIntoView();
}
