import {
  getChannel,
  getMessage,
  getOwnMessage,
  getWritableMessage,
} from "../access.js";
import { HttpError, requireText } from "../http.js";
import { publish } from "../realtime.js";
import { db, insert, removeWhere } from "../store.js";
import { createMessage, MAX_MESSAGE_LENGTH } from "./messages.js";

function requireThreadStart(message) {
  if (message.parentId !== null) {
    throw new HttpError(409, "A reply cannot have a thread of its own.");
  }
}

function postReply({ params, body, user }) {
  const parent = getWritableMessage(params.id, user);
  requireThreadStart(parent);
  const text = requireText(body.text, "A reply", MAX_MESSAGE_LENGTH);
  return createMessage(getChannel(parent.channelId), user, {
    text,
    parentId: parent.id,
    inChannel: false,
  });
}

function shareReply({ params, user }) {
  const reply = getOwnMessage(params.id, user);
  if (reply.inChannel) {
    throw new HttpError(409, "This message is already in the channel.");
  }
  reply.inChannel = true;
  publish({ type: "reply.shared", messageId: reply.id });
}

function followThread({ params, user }) {
  const parent = getMessage(params.id);
  requireThreadStart(parent);
  const following = db.follows.some(
    (row) => row.userId === user.id && row.messageId === parent.id,
  );
  if (!following) {
    const follow = insert("follows", { userId: user.id, messageId: parent.id });
    publish({ type: "thread.followed", follow }, user.id);
  }
}

function unfollowThread({ params, user }) {
  const parent = getMessage(params.id);
  removeWhere(
    "follows",
    (row) => row.userId === user.id && row.messageId === parent.id,
  );
  publish({ type: "thread.unfollowed", messageId: parent.id }, user.id);
}

function summarizeThread({ messageId }) {
  const replies = db.messages.filter(
    (message) => message.parentId === messageId,
  );
  const latest = replies.at(-1);
  return {
    messageId,
    replyCount: replies.length,
    latestText: latest?.text ?? null,
    activity: latest?.id ?? messageId,
  };
}

function listFollowedThreads({ user }) {
  return db.follows
    .filter((row) => row.userId === user.id)
    .map(summarizeThread)
    .sort((a, b) => b.activity - a.activity);
}

export function threadRoutes(router) {
  router.add("POST", "/api/messages/:id/replies", postReply);
  router.add("PUT", "/api/messages/:id/share", shareReply);
  router.add("PUT", "/api/messages/:id/follow", followThread);
  router.add("DELETE", "/api/messages/:id/follow", unfollowThread);
  router.add("GET", "/api/threads", listFollowedThreads);
}
