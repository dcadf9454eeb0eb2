import fs from "node:fs";
import path from "node:path";
import { DATA_DIR, UPLOAD_DIR } from "./config.js";

const STORE_FILE = path.join(DATA_DIR, "store.json");

export const db = {
  sequence: 0,
  counters: {},
  users: [],
  sessions: [],
  channels: [],
  messages: [],
  files: [],
  stars: [],
  follows: [],
  saved: [],
};

export function loadStore() {
  fs.mkdirSync(UPLOAD_DIR, { recursive: true });
  if (fs.existsSync(STORE_FILE)) {
    Object.assign(db, JSON.parse(fs.readFileSync(STORE_FILE, "utf8")));
  }
}

export function saveStore() {
  const temporary = `${STORE_FILE}.tmp`;
  fs.writeFileSync(temporary, JSON.stringify(db));
  fs.renameSync(temporary, STORE_FILE);
}

export function nextId(counter) {
  db.counters[counter] = (db.counters[counter] ?? 0) + 1;
  return db.counters[counter];
}

export function insert(table, fields) {
  const row = { id: nextId(table), ...fields };
  db[table].push(row);
  return row;
}

export function findById(table, id) {
  return db[table].find((row) => row.id === id);
}

export function removeWhere(table, predicate) {
  db[table] = db[table].filter((row) => !predicate(row));
}

export function today() {
  return new Date().toISOString().slice(0, 10);
}
