// The view of one session: its conversation as it is written, its goal, its files and its report.

import { announcement, notify } from "../lib/actions.js";
import { get, getIfThere, post, Refusal, remove } from "../lib/api.js";
import { titleOf, words } from "../lib/format.js";
import { SessionHistory } from "../lib/history.js";
import { refresh, useLoad } from "../lib/loading.js";
import { Store } from "../lib/store.js";
import { follow } from "../lib/stream.js";
import { h, useLayoutEffect, useState } from "../lib/view.js";
import { Composer } from "../parts/composer.js";
import { Action, badge, Confirmed, empty, heading, whenLoaded } from "../parts/controls.js";
import { Files } from "../parts/files.js";
import { Progress } from "../parts/goal.js";
import { GoalForm } from "../parts/goal-form.js";
import { Markdown } from "../parts/markdown.js";
import { Transcript } from "../parts/transcript.js";

/** Events bring nearly every change. This notices the rest, such as a deletion from another tab. */
const POLL = 30_000;
const MAX_ANNOUNCED = 500;

/** The title of the session that is shown, for the browser's tab. */
export const sessionTitle = new Store("");

/** @param {Place & {isAsking: boolean}} props `isAsking` says whether one of the session's calls waits for approval. */
export function Session({ api, home, parts: [id, part = ""], isAsking }) {
  const [path, link] = [`${api}/sessions/${encodeURIComponent(id)}`, `${home}/sessions/${id}`];
  const { history, isCaughtUp, error } = useHistory(path);
  const version = isCaughtUp ? history.revision : 0;
  const loaded = useLoad(path, () => loadSession(path), { version, every: POLL });
  const isWritable = loaded.data?.info.read_only === false;
  /** @type {Loaded<SessionReport | null>} */
  const report = useLoad(`${path}/report ${isWritable}`, async () => (isWritable ? get(`${path}/report`) : null), { version: history.isInTurn || version });
  useLayoutEffect(() => sessionTitle.set(loaded.data ? titleOf(loaded.data.info) : ""), [loaded.data]);
  if (loaded.data === null) return h("div", "padded", heading("There is no such session", "It may have been deleted."));
  if (!loaded.data) return h("div", "padded", whenLoaded(loaded, () => null));

  const { info, state } = loaded.data;
  const status = state && (state.outcome?.status ?? "active");
  const tab = ["progress", "files", "report", "new-goal"].includes(part) && (isWritable || part === "progress") ? part : "";
  const activity = isAsking ? "Waiting for your approval" : history.delay || (history.isInTurn ? "Working" : status === "active" ? "Checking" : "");

  const conversation = () => [
    whenLoaded({ data: isCaughtUp || undefined, error: error ?? loaded.error }, () => history.blocks.length
      ? h(Transcript, { key: part, history, cited: part.split("-").map((turn) => parseInt(turn)), activity })
      : empty("Nothing has been said yet", "Write to the agent below.")),
    h("div", "dock", isWritable
      ? h(Composer, { name: `${path}/message`, isInTurn: history.isInTurn, send: (message) => post(`${path}/messages`, message) },
        history.isInTurn && h(Action, { action: () => post(`${path}/cancel`) }, "Stop"))
      : h("p", "card", "This session is read-only here, because this server lets you do no work in its folder. You can read it or delete it.")),
  ];
  const hasRewound = () => history.blocks.some(({ lines }) => lines.some((line) => line.kind === "note" && line.label === "rewound"));
  /** @type {Record<string, () => Child>} */
  const panes = {
    "": conversation,
    progress: () => null,
    files: () => h(Files, { path, turns: info.turns, version, hasRewound: hasRewound() }),
    report: () => whenLoaded(report, (report) => report && drawReport(report.markdown)),
    "new-goal": () => newGoal(path, link, state),
  };
  /** @param {string} name @param {string} label */
  const tabLink = (name, label) => h("a", { class: name && `to-${name}`, href: name ? `${link}/${name}` : link, "aria-current": tab === name ? "page" : undefined }, label);
  const deleteIt = async () => {
    await remove(path);
    location.hash = `${home}/sessions`;
    notify("The session is deleted.");
  };
  return [
    h("div", { class: "session-head", tabIndex: -1 },
      h("div", "row title",
        h("h1", "clipped", titleOf(info)),
        isAsking ? badge("needs approval", "odd") : status && badge(status),
        info.read_only && badge("read-only"),
        h("span", "grow"),
        isWritable && status === "active" && h(Action, { action: () => post(`${path}/goal/pause`) }, "Pause"),
        isWritable && state?.outcome && status !== "done" && tab !== "progress" &&
          h("a", { class: "button to-progress", href: `${link}/progress` }, "Go on")),
      h("div", "row",
        h("nav", { class: "tabs grow", "aria-label": "Parts of the session" },
          tabLink("", "Conversation"), tabLink("progress", "Progress"), isWritable && [tabLink("files", "Files"), tabLink("report", "Report")]),
        h(Confirmed, { label: "Delete", question: "Delete this session for good? Its files stay.", action: deleteIt }))),
    h("div", tab === "progress" ? "session-body only-progress" : "session-body",
      h("div", "pane", panes[tab]()),
      h(Progress, { path, link, info, state, history, report: report.data })),
  ];
}

/** @param {string} path @returns {Promise<{info: SessionInfo, state: GoalState | null} | null>} */
async function loadSession(path) {
  /** @type {SessionInfo | null} */
  const info = await getIfThere(path);
  return info && { info, state: info.goal ? await getIfThere(`${path}/goal`) : null };
}

/** @typedef {{history: SessionHistory, isCaughtUp: boolean, error?: Error}} Followed */

/** Follows a session, and draws its view again as events arrive. @param {string} path */
function useHistory(path) {
  const [shown, show] = useState(/** @returns {Followed} */ () => ({ history: new SessionHistory(), isCaughtUp: false }));
  useLayoutEffect(() => {
    const [{ history }, leaving] = [shown, new AbortController()];
    let isCaughtUp = false;
    /** @param {SessionEvent[]} events */
    const onEvents = (events) => {
      events.forEach((event) => history.add(event));
      if (!isCaughtUp) return;
      events.forEach(announce);
      if (events.some(({ type }) => type === "approval_needed" || type === "review_finished")) refresh();
      show({ history, isCaughtUp });
    };
    follow(`${path}/events`, leaving.signal, onEvents, (hasCaughtUp, error) => {
      [history.draft, isCaughtUp] = ["", hasCaughtUp];
      show({ history, isCaughtUp, error });
      // The session may have been deleted, which loading it again shows.
      if (error instanceof Refusal && error.status === 404) refresh();
    });
    return () => {
      leaving.abort();
      announcement.set("");
    };
  }, [path]);
  return shown;
}

/** Tells a screen reader of whole answers and endings, and not of each streamed piece. @param {SessionEvent} event */
function announce(event) {
  if (event.type === "goal_finished") announcement.set(`The goal's run has ended: ${words(event.status)}.`);
  if (event.type !== "turn_finished") return;
  announcement.set(event.ending === "answered" ? `The agent answered: ${event.text.slice(0, MAX_ANNOUNCED)}` : `The turn has ended: ${words(event.ending)}.`);
}

/** @param {string} markdown @returns {Child} */
function drawReport(markdown) {
  const download = () => {
    const href = URL.createObjectURL(new Blob([markdown], { type: "text/markdown" }));
    Object.assign(document.createElement("a"), { href, download: "report.md" }).click();
    URL.revokeObjectURL(href);
  };
  return h("div", "card",
    h("div", "row", h("h2", "grow muted", "Fit to paste into a pull request"), h(Action, { action: download }, "Download")),
    h(Markdown, { text: markdown }));
}

/** @param {string} path @param {string} link @param {GoalState | null} state @returns {Child} */
function newGoal(path, link, state) {
  const replaces = state && state.outcome?.status !== "done" ? state.id : undefined;
  /** @param {object} goal */
  const start = (goal) => post(`${path}/goal`, { ...goal, replaces }).then(() => (location.hash = link));
  return h("div", "card",
    h("h2", "", replaces === undefined ? "A new goal for this session" : "Replace the unfinished goal"),
    h("p", "muted", "The conversation and the files stay as they are."),
    h(GoalForm, { name: `${path}/goal`, start, beside: h("a", { class: "button", href: link }, "Cancel") }));
}
