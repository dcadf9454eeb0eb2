import { randomBytes } from "node:crypto";
import { db, insert } from "./store.js";

export const COOKIE_NAME = "teamchat_session";

export function findSession(request) {
  const cookies = (request.headers.cookie ?? "").split(/;\s*/);
  return db.sessions.find((session) =>
    cookies.includes(`${COOKIE_NAME}=${session.token}`),
  );
}

export function startSession(response, user) {
  const token = randomBytes(24).toString("hex");
  insert("sessions", { token, userId: user.id });
  response.setHeader(
    "Set-Cookie",
    `${COOKIE_NAME}=${token}; Path=/; HttpOnly; SameSite=Lax`,
  );
}
