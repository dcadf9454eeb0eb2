import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

export const HOST = "127.0.0.1";
export const PORT = Number(process.env.PORT ?? 8000);
export const ROOT_DIR = fileURLToPath(new URL("..", import.meta.url));
export const DATA_DIR =
  process.env.DATA_DIR ?? path.join(os.tmpdir(), "teamchat");
export const UPLOAD_DIR = path.join(DATA_DIR, "uploads");
export const MAX_BODY_BYTES = 5 * 1024 * 1024;
