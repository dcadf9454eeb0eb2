import type {
  Channel,
  Follow,
  Message,
  Pin,
  PinNote,
  Reaction,
  SavedItem,
  Star,
  Status,
  User,
} from "../types";

export type Change =
  | { type: "user.joined"; user: User }
  | { type: "status.set"; userId: number; status: Status }
  | { type: "status.cleared"; userId: number }
  | { type: "channel.created"; channel: Channel }
  | { type: "channel.topicSet"; channelId: number; topic: string }
  | { type: "channel.renamed"; channelId: number; name: string }
  | { type: "channel.archived"; channelId: number }
  | { type: "channel.restored"; channelId: number }
  | { type: "member.added"; channelId: number; userId: number }
  | { type: "member.removed"; channelId: number; userId: number }
  | { type: "star.added"; star: Star }
  | { type: "star.removed"; channelId: number }
  | { type: "message.posted"; message: Message }
  | { type: "message.edited"; messageId: number; text: string }
  | { type: "message.deleted"; messageIds: number[] }
  | { type: "reply.shared"; messageId: number }
  | { type: "thread.followed"; follow: Follow }
  | { type: "thread.unfollowed"; messageId: number }
  | { type: "reaction.added"; messageId: number; reaction: Reaction }
  | { type: "reaction.removed"; messageId: number; reaction: Reaction }
  | { type: "pin.added"; messageId: number; pin: Pin }
  | { type: "pin.removed"; messageId: number }
  | { type: "pin.noteAdded"; messageId: number; note: PinNote }
  | { type: "pin.noteRemoved"; messageId: number }
  | { type: "saved.added"; item: SavedItem }
  | { type: "saved.removed"; messageId: number }
  | { type: "saved.completed"; messageId: number; date: string }
  | { type: "saved.reopened"; messageId: number }
  | { type: "poll.voted"; messageId: number; userId: number; option: number }
  | { type: "poll.voteRetracted"; messageId: number; userId: number }
  | { type: "poll.closed"; messageId: number }
  | { type: "poll.announced"; messageId: number };

export type ServerEvent = Change & { sequence: number };
