export interface Status {
  text: string;
  availability: string;
}

export interface User {
  id: number;
  name: string;
  username: string;
  bot: boolean;
  status: Status | null;
}

export interface Channel {
  id: number;
  name: string;
  topic: string;
  isDefault: boolean;
  archived: boolean;
  creatorId: number;
  memberIds: number[];
}

export interface Reaction {
  emoji: string;
  userId: number;
}

export interface PinNote {
  text: string;
  userId: number;
}

export interface Pin {
  id: number;
  userId: number;
  note: PinNote | null;
}

export interface SharedFile {
  id: number;
  name: string;
  size: number;
  isText: boolean;
}

export interface Poll {
  options: string[];
  /** The index of the chosen option, by user id. */
  votes: Record<number, number>;
  closed: boolean;
  announced: boolean;
}

export interface Message {
  id: number;
  channelId: number;
  authorId: number;
  parentId: number | null;
  kind: "text" | "notice" | "file" | "poll";
  text: string;
  date: string;
  edited: boolean;
  /** False for a reply that appears only in its thread. */
  inChannel: boolean;
  reactions: Reaction[];
  pin: Pin | null;
  file: SharedFile | null;
  poll: Poll | null;
}

export interface Star {
  channelId: number;
}

export interface Follow {
  messageId: number;
}

export interface SavedItem {
  messageId: number;
  completedOn: string | null;
}

export interface Workspace {
  sequence: number;
  userId: number;
  users: User[];
  channels: Channel[];
  messages: Message[];
  stars: Star[];
  follows: Follow[];
  saved: SavedItem[];
}
