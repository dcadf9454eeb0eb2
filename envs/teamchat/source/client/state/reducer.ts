import type { Channel, Message, Poll, User, Workspace } from "../types";
import type { Change, ServerEvent } from "./events";

function updateUser(
  state: Workspace,
  id: number,
  fields: Partial<User>,
): Workspace {
  const users = state.users.map((user) =>
    user.id === id ? { ...user, ...fields } : user,
  );
  return { ...state, users };
}

function updateChannel(
  state: Workspace,
  id: number,
  update: (channel: Channel) => Partial<Channel>,
): Workspace {
  const channels = state.channels.map((channel) =>
    channel.id === id ? { ...channel, ...update(channel) } : channel,
  );
  return { ...state, channels };
}

function updateMessage(
  state: Workspace,
  id: number,
  update: (message: Message) => Partial<Message>,
): Workspace {
  const messages = state.messages.map((message) =>
    message.id === id ? { ...message, ...update(message) } : message,
  );
  return { ...state, messages };
}

function updatePoll(
  state: Workspace,
  messageId: number,
  update: (poll: Poll) => Partial<Poll>,
): Workspace {
  return updateMessage(state, messageId, ({ poll }) => ({
    poll: poll && { ...poll, ...update(poll) },
  }));
}

function setCompletion(
  state: Workspace,
  messageId: number,
  completedOn: string | null,
): Workspace {
  const saved = state.saved.map((item) =>
    item.messageId === messageId ? { ...item, completedOn } : item,
  );
  return { ...state, saved };
}

function removeMessages(state: Workspace, ids: number[]): Workspace {
  return {
    ...state,
    messages: state.messages.filter((message) => !ids.includes(message.id)),
    saved: state.saved.filter((item) => !ids.includes(item.messageId)),
    follows: state.follows.filter((follow) => !ids.includes(follow.messageId)),
  };
}

function applyChange(state: Workspace, change: Change): Workspace {
  switch (change.type) {
    case "user.joined":
      return { ...state, users: [...state.users, change.user] };
    case "status.set":
      return updateUser(state, change.userId, { status: change.status });
    case "status.cleared":
      return updateUser(state, change.userId, { status: null });
    case "channel.created":
      return { ...state, channels: [...state.channels, change.channel] };
    case "channel.topicSet":
      return updateChannel(state, change.channelId, () => ({
        topic: change.topic,
      }));
    case "channel.renamed":
      return updateChannel(state, change.channelId, () => ({
        name: change.name,
      }));
    case "channel.archived":
      return updateChannel(state, change.channelId, () => ({ archived: true }));
    case "channel.restored":
      return updateChannel(state, change.channelId, () => ({
        archived: false,
      }));
    case "member.added":
      return updateChannel(state, change.channelId, ({ memberIds }) => ({
        memberIds: [...memberIds, change.userId],
      }));
    case "member.removed":
      return updateChannel(state, change.channelId, ({ memberIds }) => ({
        memberIds: memberIds.filter((id) => id !== change.userId),
      }));
    case "star.added":
      return { ...state, stars: [...state.stars, change.star] };
    case "star.removed":
      return {
        ...state,
        stars: state.stars.filter(
          (star) => star.channelId !== change.channelId,
        ),
      };
    case "message.posted":
      return { ...state, messages: [...state.messages, change.message] };
    case "message.edited":
      return updateMessage(state, change.messageId, () => ({
        text: change.text,
        edited: true,
      }));
    case "message.deleted":
      return removeMessages(state, change.messageIds);
    case "reply.shared":
      return updateMessage(state, change.messageId, () => ({
        inChannel: true,
      }));
    case "thread.followed":
      return { ...state, follows: [...state.follows, change.follow] };
    case "thread.unfollowed":
      return {
        ...state,
        follows: state.follows.filter(
          (follow) => follow.messageId !== change.messageId,
        ),
      };
    case "reaction.added":
      return updateMessage(state, change.messageId, ({ reactions }) => ({
        reactions: [...reactions, change.reaction],
      }));
    case "reaction.removed":
      return updateMessage(state, change.messageId, ({ reactions }) => ({
        reactions: reactions.filter(
          ({ emoji, userId }) =>
            emoji !== change.reaction.emoji ||
            userId !== change.reaction.userId,
        ),
      }));
    case "pin.added":
      return updateMessage(state, change.messageId, () => ({
        pin: change.pin,
      }));
    case "pin.removed":
      return updateMessage(state, change.messageId, () => ({ pin: null }));
    case "pin.noteAdded":
      return updateMessage(state, change.messageId, ({ pin }) => ({
        pin: pin && { ...pin, note: change.note },
      }));
    case "pin.noteRemoved":
      return updateMessage(state, change.messageId, ({ pin }) => ({
        pin: pin && { ...pin, note: null },
      }));
    case "saved.added":
      return { ...state, saved: [...state.saved, change.item] };
    case "saved.removed":
      return {
        ...state,
        saved: state.saved.filter(
          (item) => item.messageId !== change.messageId,
        ),
      };
    case "saved.completed":
      return setCompletion(state, change.messageId, change.date);
    case "saved.reopened":
      return setCompletion(state, change.messageId, null);
    case "poll.voted":
      return updatePoll(state, change.messageId, ({ votes }) => ({
        votes: { ...votes, [change.userId]: change.option },
      }));
    case "poll.voteRetracted":
      return updatePoll(state, change.messageId, (poll) => {
        const votes = { ...poll.votes };
        delete votes[change.userId];
        return { votes };
      });
    case "poll.closed":
      return updatePoll(state, change.messageId, () => ({ closed: true }));
    case "poll.announced":
      return updatePoll(state, change.messageId, () => ({ announced: true }));
    default:
      return state;
  }
}

/** Applies an event unless the state already includes it. */
export function applyEvent(state: Workspace, event: ServerEvent): Workspace {
  if (event.sequence <= state.sequence) {
    return state;
  }
  return { ...applyChange(state, event), sequence: event.sequence };
}
