import fs from "node:fs";
import path from "node:path";
import { getChannel, getWritableChannel } from "../access.js";
import { UPLOAD_DIR } from "../config.js";
import { HttpError, requireText } from "../http.js";
import { db, insert } from "../store.js";
import { createMessage } from "./messages.js";

const PREVIEW_LINES = 10;
const TEXT_EXTENSIONS = [".txt", ".csv", ".md", ".log"];

function storedPath(file) {
  return path.join(UPLOAD_DIR, String(file.id));
}

function getSharedFile(id) {
  const message = db.messages.find((row) => row.file?.id === id);
  if (!message) {
    throw new HttpError(404, "That file does not exist.");
  }
  return message.file;
}

function uploadFile({ params, query, body, user }) {
  const channel = getWritableChannel(params.id, user);
  const name = path.basename(
    requireText(query.get("name"), "The file name", 120),
  );
  if (body.length === 0) {
    throw new HttpError(400, "The file is empty.");
  }
  const isText = TEXT_EXTENSIONS.includes(path.extname(name).toLowerCase());
  const file = insert("files", { name, size: body.length, isText });
  fs.writeFileSync(storedPath(file), body);
  return createMessage(channel, user, {
    kind: "file",
    text: `Shared ${name}`,
    file,
  });
}

function downloadFile({ params, response }) {
  const file = getSharedFile(params.id);
  const content = fs.readFileSync(storedPath(file));
  response.writeHead(200, {
    "Content-Type": "application/octet-stream",
    "Content-Disposition": `attachment; filename="${file.name.replace(/[^\w. -]/g, "_")}"`,
  });
  response.end(content);
}

function previewFile({ params }) {
  const file = getSharedFile(params.id);
  if (!file.isText) {
    throw new HttpError(409, "Only text files have a preview.");
  }
  const lines = fs
    .readFileSync(storedPath(file), "utf8")
    .trimEnd()
    .split(/\r?\n/);
  return {
    text: lines.slice(0, PREVIEW_LINES).join("\n"),
    lineCount: lines.length,
  };
}

function listFiles({ params }) {
  const channel = getChannel(params.id);
  return db.messages
    .filter((message) => message.channelId === channel.id && message.file)
    .map(({ file, authorId, date }) => ({ ...file, authorId, date }))
    .sort((a, b) => a.name.localeCompare(b.name));
}

export function fileRoutes(router) {
  router.add("POST", "/api/channels/:id/files", uploadFile, { raw: true });
  router.add("GET", "/api/channels/:id/files", listFiles);
  router.add("GET", "/api/files/:id", downloadFile);
  router.add("GET", "/api/files/:id/preview", previewFile);
}
