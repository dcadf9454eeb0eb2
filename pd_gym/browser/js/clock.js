// Runs in the page's main world before its scripts. It replaces the page's timers, so that virtual
// time advances only on the driver's request, and counts the page's pending asynchronous work.
// A page that tampers with it affects only its own timing: snapshots are taken in an isolated world.
function installVirtualClock({ offset, skew, seed, longPolls }) {
  const nativeSetTimeout = setTimeout;
  const nativeNow = performance.now.bind(performance);
  const { stringify, parse } = JSON;
  const timers = new Map();
  let elapsed = 0;
  let lastId = 0;
  let pendingCount = 0;
  let activityCount = 0;
  let hasAsyncSources = false;
  let awaitsResponse = false;
  let isInTimer = false;

  installDeterminism(globalThis, () => offset + skew + elapsed, seed);
  performance.now = () => nativeNow() + elapsed;

  const scheduleTimer = (callback, delay, args, repeat) => {
    const wait = Math.max(Number(delay) || 0, repeat ? 4 : isInTimer ? 1 : 0);
    const run =
      typeof callback === "function" ? () => callback(...args) : () => (0, eval)(callback);
    timers.set(++lastId, { run, due: elapsed + wait, wait, repeat });
    return lastId;
  };
  const cancelTimer = (id) => void timers.delete(Number(id));
  const runFrameCallback = (callback) => callback(performance.now());
  const runIdleCallback = (callback) => callback({ didTimeout: false, timeRemaining: () => 10 });
  Object.assign(globalThis, {
    setTimeout: (callback, delay, ...args) => scheduleTimer(callback, delay, args, false),
    setInterval: (callback, delay, ...args) => scheduleTimer(callback, delay, args, true),
    requestAnimationFrame: (callback) => scheduleTimer(runFrameCallback, 16, [callback], false),
    requestIdleCallback: (callback) => scheduleTimer(runIdleCallback, 1, [callback], false),
    clearTimeout: cancelTimer,
    clearInterval: cancelTimer,
    cancelAnimationFrame: cancelTimer,
    cancelIdleCallback: cancelTimer,
  });

  // Returns a function that marks the work as complete.
  const beginPendingWork = () => {
    let isPending = true;
    pendingCount++;
    return () => {
      pendingCount -= isPending;
      activityCount++;
      isPending = false;
    };
  };
  const wrapMethods = (owner, names, wrapper) => {
    for (const name of names.split(" ")) {
      const original = owner?.[name];
      if (original) owner[name] = new Proxy(original, { apply: wrapper });
    }
  };
  const trackPromise = (original, self, args) => {
    const result = Reflect.apply(original, self, args);
    return result.finally(beginPendingWork());
  };
  const trackUntilEvent = (target, events) => {
    const endPendingWork = beginPendingWork();
    for (const name of events.split(" "))
      target.addEventListener(name, endPendingWork, { once: true });
    return endPendingWork;
  };
  const createObserver = (onCall) => (original, self, args) => {
    const result = Reflect.apply(original, self, args);
    onCall(self, args, result);
    return result;
  };
  const isLongPoll = (url) => longPolls.some((part) => String(url?.url ?? url).includes(part));
  const markAsyncSources = () => (hasAsyncSources = true);

  wrapMethods(globalThis, "fetch", (original, self, args) =>
    isLongPoll(args[0])
      ? (markAsyncSources(), Reflect.apply(original, self, args))
      : trackPromise(original, self, args),
  );
  wrapMethods(Response.prototype, "json text blob arrayBuffer formData bytes", trackPromise);
  wrapMethods(Blob.prototype, "text arrayBuffer", trackPromise);
  wrapMethods(
    globalThis.SubtleCrypto?.prototype,
    "digest encrypt decrypt sign verify",
    trackPromise,
  );
  wrapMethods(
    globalThis.SubtleCrypto?.prototype,
    "deriveKey deriveBits importKey generateKey",
    trackPromise,
  );
  const longPollRequests = new WeakSet();
  const { prototype: xhr } = XMLHttpRequest;
  wrapMethods(
    xhr,
    "open",
    createObserver(
      (self, args) => isLongPoll(args[1]) && longPollRequests.add(self) && markAsyncSources(),
    ),
  );
  wrapMethods(
    xhr,
    "send",
    createObserver((self) => {
      if (self.readyState !== self.DONE && !longPollRequests.has(self))
        trackUntilEvent(self, "loadend");
    }),
  );
  wrapMethods(
    FileReader.prototype,
    "readAsText readAsDataURL readAsArrayBuffer",
    createObserver((self) => trackUntilEvent(self, "loadend")),
  );
  wrapMethods(
    History.prototype,
    "back forward go",
    createObserver(() => nativeSetTimeout(trackUntilEvent(globalThis, "popstate"), 500)),
  );
  wrapMethods(
    MessagePort.prototype,
    "postMessage",
    createObserver(() => activityCount++),
  );
  const trackMessage = createObserver(() => (activityCount++, (awaitsResponse = true)));
  for (const type of [Worker, BroadcastChannel])
    wrapMethods(type.prototype, "postMessage", trackMessage);
  wrapMethods(WebSocket.prototype, "send", trackMessage);
  wrapMethods(IDBDatabase.prototype, "transaction", trackMessage);
  wrapMethods(IDBFactory.prototype, "open", createObserver(markAsyncSources));
  wrapMethods(
    ReadableStream.prototype,
    "getReader pipeTo pipeThrough",
    createObserver(markAsyncSources),
  );
  for (const name of ["WebSocket", "EventSource", "Worker", "SharedWorker", "BroadcastChannel"]) {
    if (!globalThis[name]) continue;
    globalThis[name] = new Proxy(globalThis[name], {
      construct(original, args, type) {
        const instance = Reflect.construct(original, args, type);
        markAsyncSources();
        if (name === "WebSocket") trackUntilEvent(instance, "open error close");
        instance.addEventListener?.("message", () => (activityCount++, (awaitsResponse = false)));
        return instance;
      },
    });
  }
  delete globalThis.RTCPeerConnection;
  delete globalThis.webkitRTCPeerConnection;

  // There is only one tab, so a navigation to a new tab uses this one.
  globalThis.open = (url) => (url && location.assign(url), null);
  const removeBlankTarget = (event) => {
    const opener = event.target.closest?.("a[target=_blank], form[target=_blank]");
    opener?.removeAttribute("target");
  };
  addEventListener("click", removeBlankTarget, true);
  addEventListener("submit", removeBlankTarget, true);

  // Runs the first timer that was set for at most `maxDelayMs` and is due within `budgetMs`.
  const runNextTimer = (maxDelayMs, budgetMs) => {
    let nextEntry = null;
    for (const entry of timers) {
      if (entry[1].wait <= maxDelayMs && (!nextEntry || entry[1].due < nextEntry[1].due))
        nextEntry = entry;
    }
    if (pendingCount || !nextEntry || nextEntry[1].due - elapsed > budgetMs) return -1;
    const [id, timer] = nextEntry;
    const stepMs = Math.max(timer.due - elapsed, 0);
    elapsed += stepMs;
    if (timer.repeat) timer.due = elapsed + timer.wait;
    else timers.delete(id);
    isInTimer = true;
    try {
      timer.run();
    } catch (error) {
      reportError(error);
    }
    isInTimer = false;
    if (pendingCount) markAsyncSources(); // A timer that starts a request may be polling.
    return stepMs;
  };
  addEventListener("clock-ask", (event) => {
    const [maxDelayMs, budgetMs] = parse(event.detail);
    const advancedMs = runNextTimer(maxDelayMs, budgetMs);
    const detail = stringify({
      advancedMs,
      pendingCount,
      activityCount,
      hasAsyncSources,
      awaitsResponse,
      elapsed,
      timerCount: timers.size,
    });
    dispatchEvent(new CustomEvent("clock-answer", { detail }));
  });
}
