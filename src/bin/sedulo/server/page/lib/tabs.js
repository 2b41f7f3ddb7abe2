// What this page's tabs agree on among themselves.
//
// A browser opens at most six connections to one server, for all its tabs together, and an event stream holds one. So
// only the tabs that were used last hold a stream, and the others poll.

import { token } from "./api.js";
import { Store } from "./store.js";

const MAX_STREAMS = 3;

const channel = new BroadcastChannel("sedulo");
const ownId = Math.random();
/** The tabs that have claimed a stream since this one did. @type {Set<number>} */
const laterClaims = new Set();

export const mayStream = new Store(true);
/** The token with which another tab is signed in. */
export const offeredToken = new Store(/** @type {string | null} */ (null));

/** @typedef {{type: "claim" | "release" | "ask", id: number} | {type: "offer", token: string}} TabMessage */

/** @param {TabMessage} message */
const tell = (message) => channel.postMessage(message);

channel.onmessage = (/** @type {MessageEvent<TabMessage>} */ { data }) => {
  if (data.type === "claim") laterClaims.add(data.id);
  if (data.type === "release") laterClaims.delete(data.id);
  if (data.type === "ask" && token.value) tell({ type: "offer", token: token.value });
  if (data.type === "offer" && !token.value) offeredToken.set(data.token);
  mayStream.set(laterClaims.size < MAX_STREAMS);
};

export const askForToken = () => tell({ type: "ask", id: ownId });

/** Claims a stream now, and again whenever the user comes back to this tab, until `signal` fires. @param {AbortSignal} signal */
export function claimStream(signal) {
  const claim = () => {
    laterClaims.clear();
    tell({ type: "claim", id: ownId });
    mayStream.set(true);
  };
  const release = () => tell({ type: "release", id: ownId });
  claim();
  for (const use of ["focus", "pointerdown", "keydown"]) addEventListener(use, () => laterClaims.size && claim(), { signal });
  addEventListener("pagehide", release, { signal });
  signal.addEventListener("abort", release);
}
