// Draws a session's conversation, turn by turn.

import { h, useLayoutEffect, useMemo, useState } from "../lib/view.js";
import { describeCall } from "./calls.js";
import { badge, code, Folded, worded } from "./controls.js";
import { Markdown } from "./markdown.js";

/** @typedef {import("../lib/history.js").SessionHistory} SessionHistory */

const TURNS_AT_ONCE = 40;
/** Within this many pixels of the end, the view follows what is added. */
const NEAR_THE_END = 80;

/** @param {{history: SessionHistory, cited: number[], activity: string}} props `cited` holds the first and last turn to mark. */
export function Transcript({ history, cited: [firstCited, lastCited], activity }) {
  const { blocks } = history;
  const citedAt = blocks.findIndex((block) => block.turn === firstCited);
  const [first, setFirst] = useState(Math.max(0, Math.min(blocks.length - TURNS_AT_ONCE, citedAt < 0 ? Infinity : citedAt)));
  useFollowing();
  /** @param {Block} block */
  const isCited = ({ turn }) => turn !== null && turn >= firstCited && turn <= lastCited;
  return h("div", { class: "transcript", tabIndex: -1 },
    first > 0 && h("button", { type: "button", onClick: () => setFirst(Math.max(0, first - TURNS_AT_ONCE)) }, "Show earlier turns"),
    blocks.slice(first).map((block, index) => h(Turn, { key: first + index, block, isCited: isCited(block) })),
    history.draft && history.mayLackStart && h("p", "muted gap", "… The start of this reply may be missing. All of it shows once it is written."),
    history.draft && h("div", "draft", h(Markdown, { text: history.draft })),
    history.queued.map(({ text, steers }) =>
      h("div", "said queued", h("p", "prose", text), h("small", "", steers ? "The agent reads this at its next step." : "This waits for its turn."))),
    activity && h("p", "activity", activity));
}

/** Opens at the cited turn or at the end, and stays at the end as the page grows, until the user scrolls away. */
function useFollowing() {
  useLayoutEffect(() => {
    const root = document.documentElement;
    const cited = document.querySelector(".cited");
    let [isFollowing, lastPosition] = [!cited, scrollY];
    const onScroll = () => {
      if (root.scrollHeight - innerHeight - scrollY < NEAR_THE_END) isFollowing = true;
      else if (scrollY < lastPosition) isFollowing = false;
      lastPosition = scrollY;
    };
    // What the user unfolds must stay where it is.
    const onClick = (/** @type {MouseEvent} */ { target }) => target instanceof Element && target.closest("summary") && (isFollowing = false);
    const observer = new ResizeObserver(() => isFollowing && scrollTo(0, root.scrollHeight));
    const leaving = new AbortController();
    observer.observe(document.body);
    addEventListener("scroll", onScroll, { signal: leaving.signal });
    addEventListener("click", onClick, { signal: leaving.signal });
    addEventListener("submit", () => (isFollowing = true), { signal: leaving.signal });
    requestAnimationFrame(() => cited?.scrollIntoView());
    return () => {
      observer.disconnect();
      leaving.abort();
    };
  }, []);
}

/** @param {{block: Block, isCited: boolean}} props */
function Turn({ block, isCited }) {
  return useMemo(() =>
    h("div", isCited ? "turn cited" : "turn",
      block.turn !== null && h("h2", "", `Turn ${block.turn}`),
      block.lines.map((line) => drawLine(line, block.isOpen))),
  [block, block.version, isCited]);
}

/** @param {Line} line @param {boolean} isOpen Whether the turn still runs. @returns {Child} */
function drawLine(line, isOpen) {
  switch (line.kind) {
    case "user":
      return h("div", "said", h("span", "unseen", "You: "), h("p", "prose", line.text), line.images.map((name) => h("small", "", `Image: ${name}`)));
    case "prompt":
      return h(Folded, { kind: "step", summary: h("span", "muted", "What sedulo told the agent"), draw: () => code(line.text) });
    case "reply":
      return h(Markdown, { text: line.text });
    case "call":
      return drawCall(line.call, line.result, isOpen);
    case "check": {
      const { check, passed, output, hidden } = line.result;
      const verb = line.isBaseline ? "Before the work" : hidden ? "Hidden check" : "Check";
      return step(verb, check, badge(passed ? "passed" : "failed"), () => code(output || "It printed nothing."));
    }
    case "note":
      return h("p", "note", badge(line.label, line.tone), " ", h("span", "prose", line.label === "goal started" ? line.text : worded(line.text)));
  }
}

/** @param {ToolCall} call @param {ToolResult | undefined} result @param {boolean} isOpen @returns {Child} */
function drawCall(call, result, isOpen) {
  const { verb, subject, details } = describeCall(call.name, call.arguments);
  const isDenied = result?.denied ?? (result?.failed && result.text.includes("denied by the user, and not run"));
  const state = isDenied ? "denied" : result?.failed ? "failed" : !result && isOpen ? "pending" : "";
  return step(verb, subject, state && badge(state), () => [
    (subject.length > 60 || subject.includes("\n")) && code(subject),
    details(),
    result && code(result.text || "It gave no output."),
  ]);
}

/** @param {string} verb @param {string} subject @param {Child} state @param {() => Child} draw @returns {Child} */
function step(verb, subject, state, draw) {
  const summary = [h("span", "verb", verb), " ", subject && h("code", "clipped", subject.slice(0, 200)), " ", state];
  return h(Folded, { kind: "step", summary, draw });
}
