import { getMessage } from "../access.js";
import { HttpError } from "../http.js";
import { publish } from "../realtime.js";
import { db, insert, removeWhere, today } from "../store.js";

function findItem(user, messageId) {
  return db.saved.find(
    (item) => item.userId === user.id && item.messageId === messageId,
  );
}

function getItem(user, messageId) {
  const item = findItem(user, messageId);
  if (!item) {
    throw new HttpError(404, "You have not saved that message.");
  }
  return item;
}

function saveMessage({ params, user }) {
  const message = getMessage(params.id);
  if (!findItem(user, message.id)) {
    const item = insert("saved", {
      userId: user.id,
      messageId: message.id,
      completedOn: null,
    });
    publish({ type: "saved.added", item }, user.id);
  }
}

function unsaveMessage({ params, user }) {
  const item = getItem(user, params.id);
  removeWhere("saved", (row) => row.id === item.id);
  publish({ type: "saved.removed", messageId: item.messageId }, user.id);
}

function listSaved({ user }) {
  return db.saved
    .filter((item) => item.userId === user.id && item.completedOn === null)
    .sort((a, b) => b.id - a.id)
    .map((item) => item.messageId);
}

function completeItem({ params, user }) {
  const item = getItem(user, params.id);
  if (item.completedOn !== null) {
    throw new HttpError(409, "That item is already complete.");
  }
  item.completedOn = today();
  publish(
    {
      type: "saved.completed",
      messageId: item.messageId,
      date: item.completedOn,
    },
    user.id,
  );
}

function listCompleted({ user }) {
  return db.saved
    .filter((item) => item.userId === user.id && item.completedOn !== null)
    .sort((a, b) => b.completedOn.localeCompare(a.completedOn) || b.id - a.id);
}

function reopenItem({ params, user }) {
  const item = getItem(user, params.id);
  if (item.completedOn === null) {
    throw new HttpError(409, "That item is still in progress.");
  }
  item.completedOn = null;
  publish({ type: "saved.reopened", messageId: item.messageId }, user.id);
}

export function savedRoutes(router) {
  router.add("PUT", "/api/saved/:id", saveMessage);
  router.add("DELETE", "/api/saved/:id", unsaveMessage);
  router.add("GET", "/api/saved", listSaved);
  router.add("PUT", "/api/saved/:id/completion", completeItem);
  router.add("GET", "/api/saved/completed", listCompleted);
  router.add("DELETE", "/api/saved/:id/completion", reopenItem);
}
