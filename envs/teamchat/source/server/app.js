import { HttpError, parseJson, readBody, sendJson } from "./http.js";
import { Router } from "./router.js";
import { findSession } from "./sessions.js";
import { serveStatic } from "./static.js";
import { findById, saveStore } from "./store.js";
import { accountRoutes } from "./resources/accounts.js";
import { channelRoutes } from "./resources/channels.js";
import { commandRoutes } from "./resources/commands.js";
import { fileRoutes } from "./resources/files.js";
import { membershipRoutes } from "./resources/memberships.js";
import { mentionRoutes } from "./resources/mentions.js";
import { messageRoutes } from "./resources/messages.js";
import { pinRoutes } from "./resources/pins.js";
import { pollRoutes } from "./resources/polls.js";
import { profileRoutes } from "./resources/profiles.js";
import { reactionRoutes } from "./resources/reactions.js";
import { savedRoutes } from "./resources/saved.js";
import { searchRoutes } from "./resources/search.js";
import { starRoutes } from "./resources/stars.js";
import { threadRoutes } from "./resources/threads.js";
import { workspaceRoutes } from "./resources/workspace.js";

const router = new Router();
accountRoutes(router);
channelRoutes(router);
commandRoutes(router);
fileRoutes(router);
membershipRoutes(router);
mentionRoutes(router);
messageRoutes(router);
pinRoutes(router);
pollRoutes(router);
profileRoutes(router);
reactionRoutes(router);
savedRoutes(router);
searchRoutes(router);
starRoutes(router);
threadRoutes(router);
workspaceRoutes(router);

async function handleApi(request, response, url) {
  const match = router.match(request.method, url.pathname);
  if (!match) {
    throw new HttpError(404, "There is nothing at this address.");
  }
  const { handler, options, params } = match;
  const session = findSession(request);
  if (!session && !options.anonymous) {
    throw new HttpError(401, "Sign in to continue.");
  }
  const user = session ? findById("users", session.userId) : null;
  const bytes = await readBody(request);
  const body = options.raw ? bytes : parseJson(bytes);

  // Handlers are synchronous, so a change and its save are never interleaved with another request.
  const result = handler({
    params,
    query: url.searchParams,
    body,
    user,
    session,
    response,
  });
  if (request.method !== "GET") {
    saveStore();
  }
  if (!response.headersSent) {
    sendJson(response, 200, result ?? {});
  }
}

function handleError(error, response) {
  if (error instanceof HttpError) {
    sendJson(response, error.status, { error: error.message });
    return;
  }
  console.error(error);
  if (response.headersSent) {
    response.destroy();
    return;
  }
  sendJson(response, 500, { error: "Something went wrong." });
}

export async function handleRequest(request, response) {
  response.setHeader("X-Content-Type-Options", "nosniff");
  response.setHeader("Cache-Control", "no-store");
  try {
    const url = new URL(request.url, "http://localhost");
    if (url.pathname.startsWith("/api/")) {
      await handleApi(request, response, url);
    } else {
      await serveStatic(request, response, url.pathname);
    }
  } catch (error) {
    handleError(error, response);
  }
}
