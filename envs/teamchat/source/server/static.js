import { readFile } from "node:fs/promises";
import path from "node:path";
import { ROOT_DIR } from "./config.js";
import { HttpError } from "./http.js";

const CONTENT_TYPES = {
  ".css": "text/css; charset=utf-8",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".map": "application/json; charset=utf-8",
  ".svg": "image/svg+xml",
};

function locate(pathname) {
  if (path.extname(pathname) === "") {
    return path.join(ROOT_DIR, "public", "index.html");
  }
  const match = /^\/(dist\/)?(\w[\w.-]*)$/.exec(pathname);
  return match && path.join(ROOT_DIR, match[1] ? "dist" : "public", match[2]);
}

/** Serves public/ and dist/. A path without an extension belongs to the client's router. */
export async function serveStatic(request, response, pathname) {
  const file = locate(pathname);
  const type = file && CONTENT_TYPES[path.extname(file)];
  const readable = type && ["GET", "HEAD"].includes(request.method);
  const content = readable && (await readFile(file).catch(() => null));
  if (!content) {
    throw new HttpError(404, "There is nothing at this address.");
  }
  response.writeHead(200, { "Content-Type": type });
  response.end(content);
}
