import { HttpError, requireText } from "../http.js";
import { publish } from "../realtime.js";

const AVAILABILITIES = ["Available", "Busy", "Away"];

function setStatus({ body, user }) {
  const text = requireText(body.text, "The status", 60);
  if (!AVAILABILITIES.includes(body.availability)) {
    throw new HttpError(400, "Choose an availability from the list.");
  }
  user.status = { text, availability: body.availability };
  publish({ type: "status.set", userId: user.id, status: user.status });
}

function clearStatus({ user }) {
  if (!user.status) {
    throw new HttpError(409, "You have no status to clear.");
  }
  user.status = null;
  publish({ type: "status.cleared", userId: user.id });
}

export function profileRoutes(router) {
  router.add("PUT", "/api/profile/status", setStatus);
  router.add("DELETE", "/api/profile/status", clearStatus);
}
