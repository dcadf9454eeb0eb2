import { MAX_BODY_BYTES } from "./config.js";

/** An error whose message is written for the user. */
export class HttpError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function readBody(request) {
  const chunks = [];
  let size = 0;
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) {
      chunks.push(chunk);
    }
  }
  if (size > MAX_BODY_BYTES) {
    throw new HttpError(413, "The size limit is 5 MB.");
  }
  return Buffer.concat(chunks);
}

export function parseJson(bytes) {
  if (bytes.length === 0) {
    return {};
  }
  try {
    return JSON.parse(bytes.toString("utf8")) ?? {};
  } catch {
    throw new HttpError(400, "The request could not be read.");
  }
}

export function sendJson(response, status, value) {
  const json = JSON.stringify(value);
  response.writeHead(status, {
    "Content-Type": "application/json; charset=utf-8",
  });
  response.end(json);
}

export function requireText(value, label, maxLength) {
  const text = typeof value === "string" ? value.trim() : "";
  if (text === "") {
    throw new HttpError(400, `${label} cannot be empty.`);
  }
  if (text.length > maxLength) {
    throw new HttpError(
      400,
      `${label} can have at most ${maxLength} characters.`,
    );
  }
  return text;
}
