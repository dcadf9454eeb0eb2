import type { Channel, Message, User, Workspace } from "../types";

export function getUser(workspace: Workspace, id: number): User {
  const user = workspace.users.find((candidate) => candidate.id === id);
  return (
    user ?? {
      id,
      name: "Unknown",
      username: "unknown",
      bot: false,
      status: null,
    }
  );
}

export function findChannel(
  workspace: Workspace,
  id: number,
): Channel | undefined {
  return workspace.channels.find((channel) => channel.id === id);
}

export function findMessage(
  workspace: Workspace,
  id: number,
): Message | undefined {
  return workspace.messages.find((message) => message.id === id);
}

export function repliesTo(workspace: Workspace, id: number): Message[] {
  return workspace.messages.filter((message) => message.parentId === id);
}

export function canWrite(workspace: Workspace, channelId: number): boolean {
  const channel = findChannel(workspace, channelId);
  return (
    channel !== undefined &&
    !channel.archived &&
    channel.memberIds.includes(workspace.userId)
  );
}

export function isStarred(workspace: Workspace, channelId: number): boolean {
  return workspace.stars.some((star) => star.channelId === channelId);
}
