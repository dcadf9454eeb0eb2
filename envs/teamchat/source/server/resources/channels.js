import { getChannel, getWritableChannel } from "../access.js";
import { HttpError, requireText } from "../http.js";
import { publish } from "../realtime.js";
import { db, insert } from "../store.js";
import { createMessage } from "./messages.js";

function parseChannelName(value, ownId = null) {
  const name = requireText(value, "The channel name", 40)
    .toLowerCase()
    .replace(/^#/, "")
    .replace(/\s+/g, "-");
  if (!/^[a-z0-9][a-z0-9-]*$/.test(name)) {
    throw new HttpError(
      400,
      "A channel name has only letters, digits and hyphens.",
    );
  }
  if (
    db.channels.some((channel) => channel.name === name && channel.id !== ownId)
  ) {
    throw new HttpError(409, `#${name} already exists.`);
  }
  return name;
}

function requireCreator(channel, user) {
  if (channel.creatorId !== user.id) {
    throw new HttpError(403, "Only the channel's creator can do that.");
  }
}

function createChannel({ body, user }) {
  const channel = insert("channels", {
    name: parseChannelName(body.name),
    topic: "",
    isDefault: false,
    archived: false,
    creatorId: user.id,
    memberIds: [user.id],
  });
  publish({ type: "channel.created", channel });
  return channel;
}

function setTopic({ params, body, user }) {
  const channel = getWritableChannel(params.id, user);
  channel.topic = requireText(body.topic, "The topic", 120);
  publish({
    type: "channel.topicSet",
    channelId: channel.id,
    topic: channel.topic,
  });
  createMessage(channel, user, {
    kind: "notice",
    text: `set the topic: ${channel.topic}`,
  });
}

function renameChannel({ params, body, user }) {
  const channel = getWritableChannel(params.id, user);
  requireCreator(channel, user);
  const previous = channel.name;
  channel.name = parseChannelName(body.name, channel.id);
  if (channel.name !== previous) {
    publish({
      type: "channel.renamed",
      channelId: channel.id,
      name: channel.name,
    });
    createMessage(channel, user, {
      kind: "notice",
      text: `renamed the channel from #${previous} to #${channel.name}`,
    });
  }
}

function archiveChannel({ params, user }) {
  const channel = getWritableChannel(params.id, user);
  requireCreator(channel, user);
  createMessage(channel, user, {
    kind: "notice",
    text: "archived the channel",
  });
  channel.archived = true;
  publish({ type: "channel.archived", channelId: channel.id });
}

function restoreChannel({ params, user }) {
  const channel = getChannel(params.id);
  requireCreator(channel, user);
  if (!channel.archived) {
    throw new HttpError(409, "This channel is not archived.");
  }
  channel.archived = false;
  publish({ type: "channel.restored", channelId: channel.id });
  createMessage(channel, user, {
    kind: "notice",
    text: "restored the channel",
  });
}

function listDirectory({ user }) {
  const entries = db.channels.map((channel) => ({
    id: channel.id,
    name: channel.name,
    topic: channel.topic,
    archived: channel.archived,
    joined: channel.memberIds.includes(user.id),
    memberCount: channel.memberIds.length,
  }));
  return entries.sort(
    (a, b) => a.archived - b.archived || a.name.localeCompare(b.name),
  );
}

export function channelRoutes(router) {
  router.add("GET", "/api/channels", listDirectory);
  router.add("POST", "/api/channels", createChannel);
  router.add("PUT", "/api/channels/:id/topic", setTopic);
  router.add("PUT", "/api/channels/:id/name", renameChannel);
  router.add("PUT", "/api/channels/:id/archive", archiveChannel);
  router.add("DELETE", "/api/channels/:id/archive", restoreChannel);
}
