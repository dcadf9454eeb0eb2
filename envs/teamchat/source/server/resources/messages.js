import { getOwnMessage, getWritableChannel } from "../access.js";
import { HttpError, requireText } from "../http.js";
import { publish } from "../realtime.js";
import { db, insert, removeWhere, today } from "../store.js";

export const MAX_MESSAGE_LENGTH = 2000;

export function createMessage(channel, author, fields) {
  const message = insert("messages", {
    channelId: channel.id,
    authorId: author.id,
    parentId: null,
    kind: "text",
    date: today(),
    edited: false,
    inChannel: true,
    reactions: [],
    pin: null,
    file: null,
    poll: null,
    ...fields,
  });
  publish({ type: "message.posted", message });
  return message;
}

function postMessage({ params, body, user }) {
  const channel = getWritableChannel(params.id, user);
  const text = requireText(body.text, "A message", MAX_MESSAGE_LENGTH);
  return createMessage(channel, user, { text });
}

function editMessage({ params, body, user }) {
  const message = getOwnMessage(params.id, user);
  if (message.kind !== "text") {
    throw new HttpError(409, "This kind of message cannot be edited.");
  }
  const text = requireText(body.text, "A message", MAX_MESSAGE_LENGTH);
  if (text !== message.text) {
    message.text = text;
    message.edited = true;
    publish({ type: "message.edited", messageId: message.id, text });
  }
}

/** Deletes a message with its replies and everything that refers to them. */
function deleteMessage({ params, user }) {
  const message = getOwnMessage(params.id, user);
  const messageIds = db.messages
    .filter((row) => row.id === message.id || row.parentId === message.id)
    .map((row) => row.id);
  removeWhere("messages", (row) => messageIds.includes(row.id));
  for (const table of ["saved", "follows"]) {
    removeWhere(table, (row) => messageIds.includes(row.messageId));
  }
  publish({ type: "message.deleted", messageIds });
}

export function messageRoutes(router) {
  router.add("POST", "/api/channels/:id/messages", postMessage);
  router.add("PATCH", "/api/messages/:id", editMessage);
  router.add("DELETE", "/api/messages/:id", deleteMessage);
}
