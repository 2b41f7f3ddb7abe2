// The calls that wait for approval. They stay in sight above every view.

import { coolDown } from "../lib/actions.js";
import { list, post } from "../lib/api.js";
import { count, titleOf } from "../lib/format.js";
import { useLoad } from "../lib/loading.js";
import { h, useLayoutEffect, useRef } from "../lib/view.js";
import { describeCall } from "./calls.js";
import { Action, sessionLink, time } from "./controls.js";

const POLL = 2000;

/** Gives the waiting calls. A new one goes last, so that those being read keep their place. @param {string} api @returns {WaitingCall[]} */
export function useApprovals(api) {
  const order = useRef(/** @type {string[]} */ ([]));
  /** @type {Loaded<Page<WaitingCall>>} */
  const { data } = useLoad(`${api}/approvals`, () => list(`${api}/approvals`), { every: POLL });
  const calls = new Map(data?.items.map((call) => [call.id, call]));
  order.current = [...new Set([...order.current, ...calls.keys()])].filter((id) => calls.has(id));
  return order.current.flatMap((id) => calls.get(id) ?? []);
}

/** @param {{place: Place, calls: WaitingCall[]}} props */
export function Approvals({ place, calls }) {
  const panel = useRef(/** @type {HTMLElement | null} */ (null));
  const shown = useRef(/** @type {string[]} */ ([]));
  useLayoutEffect(() => {
    // A card that has just appeared, or has moved up, may be under a press that was meant for something else.
    const hasMoved = shown.current.some((id, index) => calls[index]?.id !== id);
    if (hasMoved || !shown.current.length) coolDown();
    shown.current = calls.map((call) => call.id);
  }, [calls.map((call) => call.id).join()]);
  useLayoutEffect(() => {
    // Other parts that stick to the top of the window go below this one.
    const { style } = document.documentElement;
    const observer = new ResizeObserver(() => style.setProperty("--approvals", `${panel.current?.offsetHeight ?? 0}px`));
    if (panel.current) observer.observe(panel.current);
    return () => {
      observer.disconnect();
      style.removeProperty("--approvals");
    };
  }, []);
  return h("section", { class: "approvals", "aria-label": "Waiting calls", tabIndex: -1, ref: panel },
    h("strong", { role: "alert" }, `${count(calls.length, "call")} ${calls.length === 1 ? "waits" : "wait"} for your approval`),
    calls.map((call) => h(Approval, { key: call.id, place, call })));
}

/** Spells out the characters that could hide or reorder part of a command. @param {string} text @returns {string} */
const visible = (text) => text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);

/** @param {{place: Place, call: WaitingCall}} props */
function Approval({ place: { api, home }, call }) {
  const { verb, subject, details } = describeCall(call.tool, call.arguments);
  /** @param {boolean} allow */
  const decide = (allow) => () => post(`${api}/approvals/${call.id}`, { allow });
  return h("article", "card",
    h("div", "row",
      h("div", "grow",
        h("a", { class: "clipped", href: sessionLink(home, call.session) }, titleOf(call)),
        h("p", "muted", `${verb} in `, h("code", "", call.workspace), " · ", time(call.asked_at))),
      h(Action, { kind: "primary", action: decide(true) }, "Allow"),
      h(Action, { action: decide(false) }, "Deny")),
    call.unsandboxed && h("p", "problem", `It would run with no sandbox, since ${call.unsandboxed}.`),
    subject && h("pre", "whole", visible(subject)),
    details());
}
