import { timingSafeEqual } from "node:crypto";
import { HttpError, requireText } from "../http.js";
import { hashPassword } from "../passwords.js";
import { disconnectSession, publish } from "../realtime.js";
import { COOKIE_NAME, startSession } from "../sessions.js";
import { db, insert, removeWhere } from "../store.js";
import { addMember } from "./memberships.js";

export function publicUser({ id, name, username, bot, status }) {
  return { id, name, username, bot, status };
}

function getSession({ user }) {
  return { signedIn: user !== null };
}

function join({ body, response }) {
  const name = requireText(body.name, "Your name", 60);
  const username = requireText(body.username, "The username", 24).toLowerCase();
  if (!/^\w+$/.test(username)) {
    throw new HttpError(
      400,
      "A username has only letters, digits and underscores.",
    );
  }
  if (db.users.some((user) => user.username === username)) {
    throw new HttpError(409, "That username is taken.");
  }
  if (typeof body.password !== "string" || body.password.length < 8) {
    throw new HttpError(400, "A password needs at least 8 characters.");
  }
  const user = insert("users", {
    name,
    username,
    bot: false,
    status: null,
    password: hashPassword(body.password),
  });
  publish({ type: "user.joined", user: publicUser(user) });
  addMember(
    db.channels.find((channel) => channel.isDefault),
    user,
  );
  startSession(response, user);
}

function passwordMatches(user, attempt) {
  if (!user?.password || typeof attempt !== "string") {
    return false;
  }
  const { hash } = hashPassword(attempt, user.password.salt);
  return timingSafeEqual(Buffer.from(hash), Buffer.from(user.password.hash));
}

function signIn({ body, response }) {
  const username = requireText(body.username, "The username", 24).toLowerCase();
  const user = db.users.find((candidate) => candidate.username === username);
  if (!passwordMatches(user, body.password)) {
    throw new HttpError(401, "The username or password is wrong.");
  }
  startSession(response, user);
}

function signOut({ session, response }) {
  removeWhere("sessions", (row) => row.id === session.id);
  disconnectSession(session.id);
  response.setHeader("Set-Cookie", `${COOKIE_NAME}=; Path=/; Max-Age=0`);
}

export function accountRoutes(router) {
  router.add("GET", "/api/session", getSession, { anonymous: true });
  router.add("POST", "/api/users", join, { anonymous: true });
  router.add("POST", "/api/session", signIn, { anonymous: true });
  router.add("DELETE", "/api/session", signOut);
}
