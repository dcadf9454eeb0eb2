import http from "node:http";
import { handleRequest } from "./app.js";
import { HOST, PORT } from "./config.js";
import { attachSockets } from "./realtime.js";
import { seedWorkspace } from "./seed.js";
import { db, loadStore, saveStore } from "./store.js";

loadStore();
if (db.channels.length === 0) {
  seedWorkspace();
  saveStore();
}

const server = http.createServer(handleRequest);
attachSockets(server);
server.listen(PORT, HOST, () => {
  console.log(`Teamchat is listening on http://${HOST}:${PORT}`);
});
