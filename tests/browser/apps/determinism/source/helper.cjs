const { randomBytes, randomUUID } = require("node:crypto");

require("node:http")
  .createServer((_, response) =>
    response.end(JSON.stringify({
      "time node": new Date().toISOString(),
      "rng node random": Math.random(),
      "rng node bytes": randomBytes(8).toString("hex"),
      "rng node uuid": randomUUID(),
    })))
  .listen(8001, "127.0.0.1");
