import { HttpError } from "./http.js";
import { findById } from "./store.js";

export function getChannel(id) {
  const channel = findById("channels", id);
  if (!channel) {
    throw new HttpError(404, "That channel does not exist.");
  }
  return channel;
}

export function getWritableChannel(id, user) {
  const channel = getChannel(id);
  if (channel.archived) {
    throw new HttpError(409, "This channel is archived.");
  }
  if (!channel.memberIds.includes(user.id)) {
    throw new HttpError(403, "Join the channel first.");
  }
  return channel;
}

export function getMessage(id) {
  const message = findById("messages", id);
  if (!message) {
    throw new HttpError(404, "That message does not exist.");
  }
  return message;
}

export function getWritableMessage(id, user) {
  const message = getMessage(id);
  getWritableChannel(message.channelId, user);
  return message;
}

export function getOwnMessage(id, user) {
  const message = getWritableMessage(id, user);
  if (message.authorId !== user.id) {
    throw new HttpError(403, "Only the author can do that.");
  }
  return message;
}
