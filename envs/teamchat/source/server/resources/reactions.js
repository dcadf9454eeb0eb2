import { getWritableMessage } from "../access.js";
import { HttpError } from "../http.js";
import { publish } from "../realtime.js";

const EMOJI_NAMES = ["thumbsup", "heart", "party", "eyes", "rocket", "check"];

function addReaction({ params, body, user }) {
  const message = getWritableMessage(params.id, user);
  if (!EMOJI_NAMES.includes(body.emoji)) {
    throw new HttpError(400, "That reaction is not available.");
  }
  const exists = message.reactions.some(
    (row) => row.emoji === body.emoji && row.userId === user.id,
  );
  if (!exists) {
    const reaction = { emoji: body.emoji, userId: user.id };
    message.reactions.push(reaction);
    publish({ type: "reaction.added", messageId: message.id, reaction });
  }
}

function removeReaction({ params, query, user }) {
  const message = getWritableMessage(params.id, user);
  const index = message.reactions.findIndex(
    (row) => row.emoji === query.get("emoji") && row.userId === user.id,
  );
  if (index === -1) {
    throw new HttpError(404, "You have not added that reaction.");
  }
  const [reaction] = message.reactions.splice(index, 1);
  publish({ type: "reaction.removed", messageId: message.id, reaction });
}

export function reactionRoutes(router) {
  router.add("POST", "/api/messages/:id/reactions", addReaction);
  router.add("DELETE", "/api/messages/:id/reactions", removeReaction);
}
