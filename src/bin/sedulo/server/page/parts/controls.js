// The small components that all views share.

import { coolDown, isCoolingDown, perform } from "../lib/actions.js";
import { Refusal } from "../lib/api.js";
import { ago, sentence, withoutCommands, words } from "../lib/format.js";
import { useLoad } from "../lib/loading.js";
import { useStore } from "../lib/store.js";
import { h, useState } from "../lib/view.js";

/** @type {Record<string, Tone | undefined>} */
const TONES = {
  done: "good", passed: "good", kept: "good", helps: "good", added: "good",
  active: "busy", running: "busy", continue: "busy", modified: "busy",
  paused: "odd", waiting: "odd", wait: "odd", warning: "odd", stale: "odd", stalled: "odd", out_of_budget: "odd", denied: "odd",
  failed: "bad", error: "bad", blocked: "bad", harms: "bad", deleted: "bad", quarantined: "bad",
};

/** @param {string} label @param {Tone} [tone] @returns {VNode} */
export const badge = (label, tone = TONES[label] ?? "plain") => h("span", `badge ${tone}`, words(label));

/** @param {string} at @returns {VNode} */
export const time = (at) => h("time", { dateTime: at, title: new Date(at).toLocaleString() }, ago(at));

/** The block can scroll, so the keyboard must be able to reach it. @param {Child} text @returns {VNode} */
export const code = (text) => h("pre", { tabIndex: 0 }, text);

/** Draws one of sedulo's own messages, in which backticks mark a name or a command. @param {string} text @returns {Child} */
export const worded = (text) => text.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? h("code", "", piece) : piece));

/** @param {string} title @param {string} about @returns {VNode} */
export const heading = (title, about) => h("div", "heading", h("h1", "", title), h("p", "muted", about));

/** @param {string} title @param {Child} hint @returns {VNode} */
export const empty = (title, hint) => h("div", "empty", h("strong", "", title), h("p", "muted", hint));

/** @param {Error} error @returns {VNode} */
export const problem = (error) => h("p", { class: "problem", role: "alert" }, worded(error.message));

/** @param {string} text @returns {VNode} */
export const warning = (text) => h("p", "note", badge("warning"), " ", sentence(withoutCommands(text)));

/** @param {string} label @param {number} value @param {number} max @returns {VNode} */
export const gauge = (label, value, max) => h("div", "gauge", h("progress", { value, max, "aria-hidden": "true" }), h("span", "muted", label));

/**
 * Draws loaded data, or says that it is loading or why it is not there. One banner speaks for all that fails because the
 * server is out of reach.
 * @template T @param {Loaded<T>} loaded @param {(data: T) => Child} draw @returns {Child}
 */
export function whenLoaded({ data, error }, draw) {
  const refusal = error instanceof Refusal && error.status === 0 ? undefined : error;
  return [refusal && problem(refusal), data === undefined ? !refusal && h("p", "loading", "Loading…") : draw(data)];
}

/**
 * A button that runs `action` once for each deliberate press. It stays focusable while it ignores presses.
 * @param {{action: () => unknown, kind?: string, children?: Child}} props
 */
export function Action({ action, kind, children }) {
  const [isBusy, setBusy] = useState(false);
  const isIgnoring = useStore(isCoolingDown) || isBusy;
  /** @param {MouseEvent} event */
  const onClick = async (event) => {
    if (isBusy || isCoolingDown.value || event.detail > 1) return;
    coolDown();
    setBusy(true);
    await perform(action);
    setBusy(false);
  };
  return h("button", { type: "button", class: kind, "aria-disabled": isIgnoring, "aria-busy": isBusy, onClick }, children);
}

/** An action that cannot be undone, so it asks first. @param {{label: string, question: string, action: () => unknown}} props */
export function Confirmed({ label, question, action }) {
  const [isAsking, setAsking] = useState(false);
  return h("span", { class: "row", tabIndex: -1 },
    isAsking && h("span", { role: "alert" }, question),
    isAsking && h(Action, { kind: "danger", action }, `Yes, ${label.toLowerCase()}`),
    h(Action, { action: () => setAsking(!isAsking) }, isAsking ? "Cancel" : label));
}

/** A part that is drawn only while it is open. @param {{summary: Child, kind?: string, isOpen?: boolean, draw: () => Child}} props */
export function Folded({ summary, kind, isOpen: startsOpen = false, draw }) {
  const [isOpen, setOpen] = useState(startsOpen);
  return h("details", { class: kind, open: isOpen, onToggle: (event) => setOpen(event.currentTarget.open) },
    h("summary", "", summary), isOpen && draw());
}

/** How many items the user has asked to see of each list. @type {Map<string, number>} */
const wanted = new Map();

/**
 * Loads the start of a list, and gives the button that loads more of it.
 * @template T @param {string} key @param {(count: number) => Promise<Page<T>>} load @param {{step?: number, every?: number}} [options]
 * @returns {(row: (item: T) => Child, none: Child) => Child}
 */
export function useList(key, load, { step = 30, every } = {}) {
  const count = wanted.get(key) ?? step;
  const loaded = useLoad(key, () => load(wanted.get(key) ?? step), { every });
  return (row, none) => whenLoaded(loaded, ({ items, next }) =>
    h("div", { class: "stack", tabIndex: -1 },
      items.length ? items.map(row) : none,
      next && h(Action, { action: () => wanted.set(key, count + step) }, "Show more")));
}

/** @param {string} home @param {string} session @param {[number, number] | null} [turns] @returns {string} */
export const sessionLink = (home, session, turns) => `${home}/sessions/${session}${turns ? `/${turns.join("-")}` : ""}`;
