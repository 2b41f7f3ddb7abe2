// Follows a session's events, through restarts of the server. It uses `fetch`, because `EventSource` cannot send a token.

import { Refusal, request } from "./api.js";
import { claimStream, mayStream } from "./tabs.js";

const RECONNECT_DELAY = 1000;
const POLL_DELAY = 3000;

/**
 * Gives each stored event once and in order, until `signal` fires or the session is gone.
 * @param {string} path @param {AbortSignal} signal
 * @param {(events: SessionEvent[]) => void} onEvents
 * @param {(isCaughtUp: boolean, refusal?: Error) => void} onGap Called when a request ends. Text may be missed before the next.
 * @param {() => void} onLive Called when a stream has opened that brings pieces of text.
 */
export async function follow(path, signal, onEvents, onGap, onLive) {
  let [cursor, isCaughtUp, hasJustPolled] = ["", false, false];
  claimStream(signal);
  while (!signal.aborted) {
    // What is stored is read first, so that `onGap` knows whether a reply is under way when the stream opens.
    /** @type {boolean} */
    const isLive = hasJustPolled && mayStream.value;
    const turn = new AbortController();
    const stopListening = mayStream.listen(() => turn.abort());
    const until = AbortSignal.any([signal, turn.signal]);
    let [delay, refusal] = [RECONNECT_DELAY, /** @type {Refusal | undefined} */ (undefined)];
    try {
      if (mayStream.value || !document.hidden) {
        const query = new URLSearchParams({ stored_only: String(!isLive), ...(cursor && { after: cursor }) });
        const response = await request(`${path}?${query}`, { signal: until });
        if (isLive) onLive();
        await read(response, (events) => {
          cursor = events.findLast((event) => event.cursor)?.cursor ?? cursor;
          onEvents(events);
        });
        isCaughtUp = true;
      }
      if (!isLive) delay = mayStream.value ? 0 : POLL_DELAY;
    } catch (error) {
      if (error instanceof Refusal && error.status) [delay, refusal] = [POLL_DELAY, error];
    }
    hasJustPolled = !isLive && delay === 0;
    if (!signal.aborted) onGap(isCaughtUp, refusal);
    if (refusal?.status === 404) return stopListening();
    await pause(delay, until);
    stopListening();
  }
}

/** @param {Response} response @param {(events: SessionEvent[]) => void} onEvents */
async function read({ body }, onEvents) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    onEvents(lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice("data:".length))));
  }
}

/** @param {number} delay @param {AbortSignal} signal @returns {Promise<unknown>} */
function pause(delay, signal) {
  return new Promise((resolve) => {
    signal.addEventListener("abort", resolve);
    setTimeout(resolve, signal.aborted ? 0 : delay);
  });
}
