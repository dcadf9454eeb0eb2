// The startup hook of every Node process in a sandbox.
const { APP_CLOCK_OFFSET, APP_RANDOM_SEED, APP_COVERAGE } = process.env;
delete process.env.APP_RANDOM_SEED;
delete process.env.APP_COVERAGE;

const offsetMs = Number(APP_CLOCK_OFFSET ?? 0) * 1000;
const rng = require("./determinism.cjs")(globalThis, () => offsetMs, APP_RANDOM_SEED);
if (rng) {
  const crypto = require("node:crypto");
  crypto.randomUUID = rng.generateUuid;
  crypto.randomBytes = (size, callback) => {
    const bytes = rng.fillArray(Buffer.alloc(size));
    return callback ? process.nextTick(callback, null, bytes) : bytes;
  };
}

if (APP_COVERAGE) {
  const session = new (require("node:inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  const sendCoverage = (socket) =>
    session.post("Profiler.takePreciseCoverage", (_, { result }) => {
      const scripts = result.filter((script) => script.url.startsWith("file:///app/"));
      socket.end(JSON.stringify({ scripts }));
    });
  require("node:net").createServer(sendCoverage).listen(Number(APP_COVERAGE), "127.0.0.1").unref();
}
