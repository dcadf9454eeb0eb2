// The in-page part of idle detection. It shares the isolated world with snapshot.js.
const COSMETIC_PROPERTIES = /color|background|border|shadow|outline|fill|stroke|filter|decoration/;
const RESPONSE_TIMEOUT_MS = 25;
const IDLE_CLOCK_STATE = {
  advancedMs: -1,
  pendingCount: 0,
  activityCount: 0,
  hasAsyncSources: false,
  elapsed: 0,
  timerCount: 0,
};
const toNumber = (value) => (Number.isFinite(+value) ? +value : 0);
const channel = new MessageChannel();
const taskResolvers = [];
channel.port1.onmessage = () => taskResolvers.shift()();
const waitForTask = () =>
  new Promise((resolve) => channel.port2.postMessage(taskResolvers.push(resolve) && 0));
const waitForFrame = () =>
  new Promise((resolve) => {
    requestAnimationFrame(resolve);
    setTimeout(resolve, 500);
  });

let mutationCount = 0;
let openDialogCount = 0;
let isFramePending = false;
let activityCountAtLastWait = -1;
new MutationObserver(() => mutationCount++).observe(document, {
  subtree: true,
  childList: true,
  attributes: true,
  characterData: true,
});
let downloads = 0;
globalThis.navigation?.addEventListener("navigate", (event) => {
  if (event.isTrusted && event.downloadRequest !== null) downloads++;
});

function listWindows(view) {
  const frames = [...view.document.querySelectorAll("iframe")].filter((f) => f.contentDocument);
  return [view, ...frames.flatMap((frame) => listWindows(frame.contentWindow))];
}

// The response comes from the page's main world, so each field is coerced to its type.
function queryClock(view, maxDelayMs, budgetMs) {
  let clockState = IDLE_CLOCK_STATE;
  const handleResponse = (event) => {
    const {
      advancedMs,
      pendingCount,
      activityCount,
      hasAsyncSources,
      awaitsResponse,
      elapsed,
      timerCount,
    } = JSON.parse(event.detail);
    clockState = {
      advancedMs: toNumber(advancedMs),
      pendingCount: toNumber(pendingCount),
      activityCount: toNumber(activityCount),
      hasAsyncSources: !!hasAsyncSources,
      awaitsResponse: !!awaitsResponse,
      elapsed: toNumber(elapsed),
      timerCount: toNumber(timerCount),
    };
  };
  view.addEventListener("clock-answer", handleResponse);
  view.dispatchEvent(
    new CustomEvent("clock-ask", { detail: JSON.stringify([maxDelayMs, budgetMs]) }),
  );
  view.removeEventListener("clock-answer", handleResponse);
  return clockState;
}

function queryClocks(maxDelayMs, budgetMs) {
  return listWindows(window)
    .map((view) => queryClock(view, maxDelayMs, budgetMs))
    .reduce((a, b) => ({
      ...a,
      advancedMs: Math.max(a.advancedMs, b.advancedMs),
      pendingCount: a.pendingCount + b.pendingCount,
      activityCount: a.activityCount + b.activityCount,
      hasAsyncSources: a.hasAsyncSources || b.hasAsyncSources,
      awaitsResponse: a.awaitsResponse || b.awaitsResponse,
      timerCount: a.timerCount + b.timerCount,
    }));
}

// Finishes animations. Their events, like a dialog's `close`, fire only in the next frame.
function needsFrame() {
  let needed = isFramePending;
  isFramePending = false;
  for (const animation of document.getAnimations()) {
    const isInfinite = animation.effect?.getComputedTiming().endTime === Infinity;
    if (isInfinite || animation.playState !== "running" || !animation.playbackRate) continue;
    needed ||= !COSMETIC_PROPERTIES.test(animation.transitionProperty ?? "");
    animation.finish();
  }
  const dialogCount = document.querySelectorAll("dialog[open]").length;
  needed ||= dialogCount < openDialogCount;
  openDialogCount = dialogCount;
  return needed;
}

// Runs virtual timers one at a time, until the page has pending work or is idle. It is idle after
// two tasks with no change. After a message on an asynchronous source, it must also stay unchanged
// for `idleTimeoutMs`, or for RESPONSE_TIMEOUT_MS if its last message has had no response.
async function runUntilIdle({ maxDelayMs, budgetMs, remainingRuns, idleTimeoutMs, firstRef }) {
  const state = { budgetMs, remainingRuns, downloads: 0 };
  let lastChangeCount = -1;
  for (let idleTaskCount = 0, iterationCost = 0; ; iterationCost++) {
    await waitForTask();
    const clock = queryClocks(
      idleTaskCount && state.remainingRuns > 0 ? maxDelayMs : -1,
      state.budgetMs,
    );
    Object.assign(state, {
      hasAsyncSources: clock.hasAsyncSources,
      elapsed: clock.elapsed,
      timerCount: clock.timerCount,
    });
    [state.downloads, downloads] = [state.downloads + downloads, 0];
    if (clock.advancedMs >= 0) {
      state.budgetMs -= clock.advancedMs;
      state.remainingRuns--;
    }
    if (clock.pendingCount) return JSON.stringify(state);
    const hasChanged =
      clock.advancedMs >= 0 || lastChangeCount !== mutationCount + clock.activityCount;
    lastChangeCount = mutationCount + clock.activityCount;
    idleTaskCount = hasChanged && iterationCost < 5000 ? 0 : idleTaskCount + 1;
    if (idleTaskCount < 2) continue;
    if (iterationCost < 5000 && needsFrame()) {
      await waitForFrame();
      idleTaskCount = 0;
      iterationCost += 100;
    } else if (
      idleTaskCount === 2 &&
      clock.hasAsyncSources &&
      idleTimeoutMs &&
      activityCountAtLastWait !== clock.activityCount &&
      iterationCost < 5000
    ) {
      activityCountAtLastWait = clock.activityCount;
      await new Promise((resolve) =>
        setTimeout(
          resolve,
          Math.max(idleTimeoutMs, clock.awaitsResponse ? RESPONSE_TIMEOUT_MS : 0),
        ),
      );
      iterationCost += 500;
    } else {
      return JSON.stringify({ ...state, page: captureSnapshot(firstRef) });
    }
  }
}

// Resolves at the next change of the page, or after `timeoutMs` of real time.
function waitForChange(timeoutMs) {
  return new Promise((resolve) => {
    const observer = new MutationObserver(() => stopWaiting());
    const stopWaiting = () => resolve(observer.disconnect());
    observer.observe(document, {
      subtree: true,
      childList: true,
      attributes: true,
      characterData: true,
    });
    setTimeout(stopWaiting, timeoutMs);
  });
}
