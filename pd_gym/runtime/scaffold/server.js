// Serves the files in public/.
const fs = require("node:fs/promises");
const http = require("node:http");
const path = require("node:path");

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css" };

async function answer(request, response) {
  const { pathname } = new URL(request.url, "http://localhost");
  const file = path.join("public", pathname.replace(/\/$/, "/index.html"));
  const body = await fs.readFile(file).catch(() => null);
  response.writeHead(body ? 200 : 404, { "Content-Type": TYPES[path.extname(file)] ?? "text/plain" });
  response.end(body ?? "Not found");
}

http.createServer(answer).listen(Number(process.env.PORT), "127.0.0.1");
