import { db } from "../store.js";
import { publicUser } from "./accounts.js";

function rowsOf(table, user) {
  return db[table].filter((row) => row.userId === user.id);
}

/** The state that a client starts from. Events numbered above `sequence` come on top of it. */
function getWorkspace({ user }) {
  return {
    sequence: db.sequence,
    userId: user.id,
    users: db.users.map(publicUser),
    channels: db.channels,
    messages: db.messages,
    stars: rowsOf("stars", user),
    follows: rowsOf("follows", user),
    saved: rowsOf("saved", user),
  };
}

export function workspaceRoutes(router) {
  router.add("GET", "/api/workspace", getWorkspace);
}
