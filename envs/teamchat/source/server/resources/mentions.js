import { getChannel } from "../access.js";
import { db } from "../store.js";

const MAX_SUGGESTIONS = 5;

/** Suggests people whose username or name starts with a prefix, channel members first. */
function suggestMentions({ params, query }) {
  const channel = getChannel(params.id);
  const prefix = (query.get("prefix") ?? "").toLowerCase();
  return db.users
    .filter(
      (user) =>
        user.username.startsWith(prefix) ||
        user.name.toLowerCase().startsWith(prefix),
    )
    .map(({ id, name, username }) => ({
      id,
      name,
      username,
      member: channel.memberIds.includes(id),
    }))
    .sort((a, b) => b.member - a.member || a.name.localeCompare(b.name))
    .slice(0, MAX_SUGGESTIONS);
}

function listMentions({ user }) {
  const mention = new RegExp(`\\B@${user.username}\\b`, "i");
  return db.messages
    .filter((message) => message.kind === "text" && mention.test(message.text))
    .map((message) => message.id)
    .reverse();
}

export function mentionRoutes(router) {
  router.add("GET", "/api/channels/:id/mention-suggestions", suggestMentions);
  router.add("GET", "/api/mentions", listMentions);
}
