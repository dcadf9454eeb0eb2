import { api } from "../api.js";
import { h, section } from "../dom.js";
import { formatDate } from "../format.js";

function activityEntry(entry) {
  return h("li", { class: "entry" }, `${entry.username} ${entry.summary}`);
}

function activityDay(day) {
  return section(
    formatDate(day.date),
    h("ul", { class: "stack" }, day.entries.map(activityEntry)),
  );
}

export async function activityPanel(board) {
  const { days } = await api("GET", `/boards/${board.id}/activity`);
  return days.map(activityDay);
}
