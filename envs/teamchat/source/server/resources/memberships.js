import { getChannel, getWritableChannel } from "../access.js";
import { HttpError } from "../http.js";
import { publish } from "../realtime.js";
import { findById } from "../store.js";
import { createMessage } from "./messages.js";

export function addMember(channel, user) {
  channel.memberIds.push(user.id);
  publish({ type: "member.added", channelId: channel.id, userId: user.id });
}

function joinChannel({ params, user }) {
  const channel = getChannel(params.id);
  if (channel.archived) {
    throw new HttpError(409, "An archived channel cannot be joined.");
  }
  if (!channel.memberIds.includes(user.id)) {
    addMember(channel, user);
    createMessage(channel, user, {
      kind: "notice",
      text: `joined #${channel.name}`,
    });
  }
}

function leaveChannel({ params, user }) {
  const channel = getWritableChannel(params.id, user);
  if (channel.isDefault) {
    throw new HttpError(409, `Nobody can leave #${channel.name}.`);
  }
  createMessage(channel, user, {
    kind: "notice",
    text: `left #${channel.name}`,
  });
  channel.memberIds = channel.memberIds.filter((id) => id !== user.id);
  publish({ type: "member.removed", channelId: channel.id, userId: user.id });
}

function inviteMember({ params, body, user }) {
  const channel = getWritableChannel(params.id, user);
  const guest = findById("users", body.userId);
  if (!guest) {
    throw new HttpError(400, "Choose someone to add.");
  }
  if (channel.memberIds.includes(guest.id)) {
    throw new HttpError(409, `${guest.name} is already a member.`);
  }
  addMember(channel, guest);
  createMessage(channel, user, {
    kind: "notice",
    text: `added ${guest.name} to the channel`,
  });
}

export function membershipRoutes(router) {
  router.add("PUT", "/api/channels/:id/membership", joinChannel);
  router.add("DELETE", "/api/channels/:id/membership", leaveChannel);
  router.add("POST", "/api/channels/:id/members", inviteMember);
}
