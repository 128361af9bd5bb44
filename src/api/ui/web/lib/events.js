// Listens to `/admin/events`, and turns what it hears into as few requests as will do.

import { send } from "./api.js";
import { fields } from "./sse.js";
import { Value } from "./value.js";

const RETRY_MS = [250, 1000, 2000, 5000];

export const connection = new Value(/** @type {"connecting" | "live" | "offline"} */ ("connecting"));
/** How many calls wait for approval. Known without a request, and so also in a hidden tab. */
export const waiting = new Value(0);

const changes = new EventTarget();

/** A browser has six connections for all tabs, so of the hidden tabs only one keeps its stream. */
export function connect() {
  let isChosen = !navigator.locks;
  /** @type {AbortController | null} */
  let stream = null;
  const adjust = () => {
    if (document.hidden && !isChosen) {
      stream?.abort();
      stream = null;
      waiting.set(0);
    } else if (!stream) {
      stream = new AbortController();
      listen(stream.signal);
    }
  };
  navigator.locks?.request("toolmux.events", () => {
    isChosen = true;
    adjust();
    return new Promise(() => {});
  });
  document.addEventListener("visibilitychange", adjust);
  adjust();
}

/** @param {AbortSignal} signal */
async function listen(signal) {
  for (let failures = 0; !signal.aborted; failures++) {
    try {
      let topic = "";
      for await (const [field, value] of fields(await send("/admin/events", { signal }))) {
        failures = 0;
        connection.set("live");
        if (field === "event") topic = value;
        if (field === "data" && topic === "approvals") waiting.set(JSON.parse(value).waiting);
        if (field === "data") changes.dispatchEvent(new Event(topic));
      }
    } catch {
      // However the stream has ended, the cure is to open it again.
    }
    if (signal.aborted) return;
    connection.set("offline");
    waiting.set(0);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS[failures] ?? RETRY_MS.at(-1)));
  }
}

/**
 * @typedef {object} Following
 * @property {Topic[]} topics
 * @property {AbortSignal} [signal]
 * @property {number} [gapMs] The least time between two loads that events cause.
 * @property {() => number | false} [pollMs] For what changes with no event: when to load again regardless.
 */

/**
 * Runs `load` now and after its topics change: one at a time, and never while the tab is hidden.
 * Gives a function that runs it again without the gap.
 * @param {Following} following
 * @param {() => Promise<void>} load
 */
export function follow({ topics, signal, gapMs = 200, pollMs }, load) {
  let [due, isLoading, loadedAt, timer] = [0, false, -Infinity, 0];
  const schedule = () => {
    clearTimeout(timer);
    if (isLoading || signal?.aborted || document.hidden || due === Infinity) return;
    if (due <= performance.now()) run();
    else timer = setTimeout(schedule, due - performance.now());
  };
  const dueAt = (/** @type {number} */ time) => {
    due = Math.min(due, time);
    schedule();
  };
  const run = async () => {
    [due, isLoading, loadedAt] = [Infinity, true, performance.now()];
    try {
      await load();
    } finally {
      isLoading = false;
      dueAt(performance.now() + ((connection.now !== "offline" && pollMs?.()) || Infinity));
    }
  };
  topics.forEach((topic) => changes.addEventListener(topic, () => dueAt(loadedAt + gapMs), { signal }));
  document.addEventListener("visibilitychange", schedule, { signal });
  queueMicrotask(schedule);
  return () => dueAt(0);
}
