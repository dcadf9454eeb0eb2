import { WebSocketServer } from "ws";
import { findSession } from "./sessions.js";
import { db } from "./store.js";

const connections = new Map();

export function attachSockets(server) {
  const sockets = new WebSocketServer({ noServer: true, maxPayload: 1024 });
  server.on("upgrade", (request, stream, head) => {
    const session = findSession(request);
    if (request.url !== "/api/events" || !session) {
      stream.on("error", console.error);
      stream.end("HTTP/1.1 401 Unauthorized\r\n\r\n");
      return;
    }
    sockets.handleUpgrade(request, stream, head, (socket) => {
      connections.set(socket, session);
      socket.on("close", () => connections.delete(socket));
      socket.on("error", console.error);
    });
  });
}

/** Sends a numbered event to everyone, or to one user when `userId` is given. */
export function publish(event, userId = null) {
  db.sequence += 1;
  const frame = JSON.stringify({ ...event, sequence: db.sequence });
  for (const [socket, session] of connections) {
    if (userId === null || session.userId === userId) {
      socket.send(frame);
    }
  }
}

export function disconnectSession(sessionId) {
  for (const [socket, session] of connections) {
    if (session.id === sessionId) {
      socket.close(1000);
    }
  }
}
