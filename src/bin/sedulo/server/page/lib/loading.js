// Fetches what a view shows, and keeps it current.

import { isOffline } from "./api.js";
import { Store } from "./store.js";
import { useLayoutEffect, useRef, useState } from "./view.js";

const MAX_REMEMBERED = 200;
const RETRY_DELAY = 3000;
/** A goal's turns can follow each other within milliseconds, so a new version is loaded at most this often. */
const VERSION_INTERVAL = 500;
/** How many times less often a tab that nobody sees asks the server. */
const HIDDEN_SLOWDOWN = 5;

/** The latest answers, so that going back to a view shows it at once and at its old height. @type {Map<string, any>} */
const remembered = new Map();

const refreshes = new Store(0);
/** Fetches again everything that is shown. */
export const refresh = () => refreshes.set(refreshes.value + 1);
isOffline.listen(() => isOffline.value || refresh());
document.addEventListener("visibilitychange", () => document.hidden || refresh());

/**
 * Loads data at once, after each of the user's actions, when `version` changes, and every `every` milliseconds. One
 * request runs at a time, and a failure keeps the earlier data.
 * @template T
 * @param {string} key Names what is loaded.
 * @param {() => Promise<T>} load
 * @param {{every?: number, version?: unknown, isFixed?: boolean}} [options] What `isFixed` is loaded only once.
 * @returns {Loaded<T>}
 */
export function useLoad(key, load, { every, version, isFixed } = {}) {
  const [state, setState] = useState(/** @type {Loaded<T> & {key?: string}} */ ({}));
  const latest = useRef({ load, version, runSoon: () => {} }).current;
  latest.load = load;

  useLayoutEffect(() => {
    if (isFixed && remembered.has(key)) return setState({ key, data: remembered.get(key) });
    let [isRunning, isWanted, hasLeft, timer, began] = [false, false, false, 0, 0];
    /** @param {number} delay */
    const runIn = (delay) => {
      clearTimeout(timer);
      timer = setTimeout(run, delay);
    };
    const run = async () => {
      isWanted = isRunning;
      if (isRunning) return;
      clearTimeout(timer);
      [isRunning, began] = [true, performance.now()];
      /** @type {Loaded<T>} */
      const result = await latest.load().then((data) => ({ data }), (error) => ({ error }));
      isRunning = false;
      if (hasLeft) return;
      if (!result.error) remember(key, result.data);
      setState((old) => ({ key, data: old.key === key ? old.data : remembered.get(key), ...result }));
      const delay = result.error ? RETRY_DELAY : every;
      if (isWanted) runSoon();
      else if (delay) runIn(document.hidden ? delay * HIDDEN_SLOWDOWN : delay);
    };
    const runSoon = () => (isRunning ? (isWanted = true) : runIn(began + VERSION_INTERVAL - performance.now()));
    Object.assign(latest, { runSoon, version });
    run();
    const stopListening = isFixed ? null : refreshes.listen(run);
    return () => {
      hasLeft = true;
      clearTimeout(timer);
      stopListening?.();
    };
  }, [key]);

  useLayoutEffect(() => {
    if (latest.version !== version) latest.runSoon();
    latest.version = version;
  }, [version]);
  return state.key === key ? state : { data: remembered.get(key) };
}

/** @param {string} key @param {unknown} data */
function remember(key, data) {
  remembered.delete(key);
  remembered.set(key, data);
  if (remembered.size > MAX_REMEMBERED) remembered.delete([...remembered.keys()][0]);
}
