import { getChannel, getWritableMessage } from "../access.js";
import { HttpError, requireText } from "../http.js";
import { publish } from "../realtime.js";
import { db, nextId } from "../store.js";

function getPinnedMessage(id, user) {
  const message = getWritableMessage(id, user);
  if (!message.pin) {
    throw new HttpError(409, "That message is not pinned.");
  }
  return message;
}

function pinMessage({ params, user }) {
  const message = getWritableMessage(params.id, user);
  if (!message.inChannel) {
    throw new HttpError(
      409,
      "Send the reply to the channel before pinning it.",
    );
  }
  if (!message.pin) {
    message.pin = { id: nextId("pins"), userId: user.id, note: null };
    publish({ type: "pin.added", messageId: message.id, pin: message.pin });
  }
}

function unpinMessage({ params, user }) {
  const message = getPinnedMessage(params.id, user);
  message.pin = null;
  publish({ type: "pin.removed", messageId: message.id });
}

/** Lists the ids of a channel's pinned messages, the most recently pinned first. */
function listPins({ params }) {
  const channel = getChannel(params.id);
  return db.messages
    .filter((message) => message.channelId === channel.id && message.pin)
    .sort((a, b) => b.pin.id - a.pin.id)
    .map((message) => message.id);
}

function addNote({ params, body, user }) {
  const message = getPinnedMessage(params.id, user);
  const note = {
    text: requireText(body.text, "The note", 140),
    userId: user.id,
  };
  message.pin.note = note;
  publish({ type: "pin.noteAdded", messageId: message.id, note });
}

function removeNote({ params, user }) {
  const message = getPinnedMessage(params.id, user);
  if (message.pin.note?.userId !== user.id) {
    throw new HttpError(403, "You can remove only your own notes.");
  }
  message.pin.note = null;
  publish({ type: "pin.noteRemoved", messageId: message.id });
}

export function pinRoutes(router) {
  router.add("PUT", "/api/messages/:id/pin", pinMessage);
  router.add("DELETE", "/api/messages/:id/pin", unpinMessage);
  router.add("GET", "/api/channels/:id/pins", listPins);
  router.add("PUT", "/api/messages/:id/pin/note", addNote);
  router.add("DELETE", "/api/messages/:id/pin/note", removeNote);
}
