// Keeps a session's history current for its view. The following can begin before that view opens.

import { announcement } from "./actions.js";
import { Refusal } from "./api.js";
import { words } from "./format.js";
import { SessionHistory } from "./history.js";
import { refresh } from "./loading.js";
import { Store, useStore } from "./store.js";
import { follow } from "./stream.js";
import { useLayoutEffect, useMemo } from "./view.js";

const MAX_ANNOUNCED = 500;
/** A first message waits at most this long for the stream. */
const STREAM_PATIENCE = 2000;

/** @typedef {{history: SessionHistory, isCaughtUp: boolean, error?: Error}} Followed */
/** @typedef {{path: string, shown: Store<Followed>, stop: () => void}} Following */

/** The following that waits for its view. @type {Following | undefined} */
let early;

/** @param {string} path @param {() => void} [onLive] @returns {Following} */
function begin(path, onLive = () => {}) {
  const [history, leaving] = [new SessionHistory(), new AbortController()];
  const shown = new Store(/** @type {Followed} */ ({ history, isCaughtUp: false }));
  /** @param {SessionEvent[]} events */
  const onEvents = (events) => {
    events.forEach((event) => history.add(event));
    if (!shown.value.isCaughtUp) return;
    events.forEach(announce);
    if (events.some(({ type }) => type === "approval_needed" || type === "review_finished")) refresh();
    shown.set({ history, isCaughtUp: true });
  };
  follow(`${path}/events`, leaving.signal, onEvents, (isCaughtUp, error) => {
    history.interrupt();
    shown.set({ history, isCaughtUp, error });
    // The session may have been deleted, which loading it again shows.
    if (error instanceof Refusal && error.status === 404) refresh();
  }, onLive);
  return { path, shown, stop: () => leaving.abort() };
}

/**
 * Runs `start` once the session's stream is open, so that the view that opens next has the first reply from its start.
 * @param {string} path @param {() => Promise<unknown>} start @returns {Promise<void>}
 */
export async function startFollowed(path, start) {
  early?.stop();
  await new Promise((resolve) => {
    early = begin(path, () => resolve(null));
    setTimeout(resolve, STREAM_PATIENCE);
  });
  try {
    await start();
  } catch (error) {
    early?.stop();
    early = undefined;
    throw error;
  }
}

/** Follows a session, and draws its view again as events arrive. @param {string} path @returns {Followed} */
export function useHistory(path) {
  const following = useMemo(() => (early?.path === path ? early : begin(path)), [path]);
  useLayoutEffect(() => {
    if (early === following) early = undefined;
    return () => {
      following.stop();
      announcement.set("");
    };
  }, [following]);
  return useStore(following.shown);
}

/** Tells a screen reader of whole answers and endings, and not of each streamed piece. @param {SessionEvent} event */
function announce(event) {
  if (event.type === "goal_finished") announcement.set(`The goal's run has ended: ${words(event.status)}.`);
  if (event.type !== "turn_finished") return;
  announcement.set(event.ending === "answered" ? `The agent answered: ${event.text.slice(0, MAX_ANNOUNCED)}` : `The turn has ended: ${words(event.ending)}.`);
}
