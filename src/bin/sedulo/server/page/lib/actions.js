// Runs what the user asks for, once for each press, and keeps the one message that says how it went.

import { isOffline, Refusal } from "./api.js";
import { refresh } from "./loading.js";
import { Store } from "./store.js";

/** For this long after a press, buttons ignore the next, since another may have moved under the pointer. */
const COOLDOWN = 500;
const NOTICE_TIME = 6000;

export const isCoolingDown = new Store(false);
/** The latest action's failure, and the form that shows it, if any. */
export const failure = new Store(/** @type {{error: Error, form?: string} | null} */ (null));
export const notice = new Store("");
/** Text that only a screen reader gives. */
export const announcement = new Store("");

let [cooldownTimer, noticeTimer] = [0, 0];

/** @param {string} text */
export function notify(text) {
  notice.set(text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.set(""), NOTICE_TIME);
}

export function coolDown() {
  isCoolingDown.set(true);
  clearTimeout(cooldownTimer);
  cooldownTimer = setTimeout(() => isCoolingDown.set(false), COOLDOWN);
}

/** @param {() => unknown} action @param {string} [form] @returns {Promise<void>} */
export async function perform(action, form) {
  failure.set(null);
  notice.set("");
  try {
    await action();
  } catch (error) {
    failure.set({ error: error instanceof Error ? error : new Error(String(error)), form });
  }
  refresh();
}

addEventListener("hashchange", () => failure.set(null));
isOffline.listen(() => {
  const error = failure.value?.error;
  if (!isOffline.value && error instanceof Refusal && error.status === 0) failure.set(null);
});
