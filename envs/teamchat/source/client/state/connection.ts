import { api } from "../lib/api";
import type { Workspace } from "../types";
import type { ServerEvent } from "./events";
import { applyEvent } from "./reducer";

/**
 * Keeps a copy of the workspace up to date, and returns a function that stops doing so.
 * The socket opens before the snapshot is requested, so no event falls between the two.
 */
export function connect(
  onChange: (state: Workspace) => void,
  onLost: () => void,
): () => void {
  const socket = new WebSocket(
    `${location.origin.replace(/^http/, "ws")}/api/events`,
  );
  const early: ServerEvent[] = [];
  let state: Workspace | null = null;

  async function handleOpen() {
    try {
      const snapshot = await api<Workspace>("GET", "/workspace");
      state = early.reduce(applyEvent, snapshot);
      onChange(state);
    } catch {
      onLost();
    }
  }

  function handleMessage(frame: MessageEvent<string>) {
    const event: ServerEvent = JSON.parse(frame.data);
    if (state === null) {
      early.push(event);
      return;
    }
    state = applyEvent(state, event);
    onChange(state);
  }

  function disconnect() {
    socket.onclose = null;
    socket.close();
  }

  socket.onopen = handleOpen;
  socket.onmessage = handleMessage;
  socket.onclose = onLost;
  return disconnect;
}
