import { db, findById } from "../store.js";

const MAX_RESULTS = 20;

function matchesAll(message, terms) {
  const text = message.text.toLowerCase();
  return (
    message.kind !== "notice" && terms.every((term) => text.includes(term))
  );
}

function toResult(message) {
  return {
    id: message.id,
    text: message.text,
    date: message.date,
    channelId: message.channelId,
    threadId: message.inChannel ? null : message.parentId,
    channelName: findById("channels", message.channelId).name,
    authorName: findById("users", message.authorId).name,
  };
}

/** Finds the messages that contain every word of the query, newest first. */
function searchMessages({ query }) {
  const terms = (query.get("q") ?? "")
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean);
  if (terms.length === 0) {
    return { total: 0, results: [] };
  }
  const matches = db.messages
    .filter((message) => matchesAll(message, terms))
    .reverse();
  return {
    total: matches.length,
    results: matches.slice(0, MAX_RESULTS).map(toResult),
  };
}

export function searchRoutes(router) {
  router.add("GET", "/api/search", searchMessages);
}
