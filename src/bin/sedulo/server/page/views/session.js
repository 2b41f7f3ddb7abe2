// The view of one session: its conversation as it is written, its goal, its files and its report.

import { notify } from "../lib/actions.js";
import { Damage, get, getIfThere, post, remove } from "../lib/api.js";
import { useHistory } from "../lib/following.js";
import { titleOf } from "../lib/format.js";
import { useLoad } from "../lib/loading.js";
import { Store } from "../lib/store.js";
import { h, useLayoutEffect } from "../lib/view.js";
import { Composer } from "../parts/composer.js";
import { Action, badge, code, Confirmed, empty, heading, problem, whenLoaded, worded } from "../parts/controls.js";
import { Files } from "../parts/files.js";
import { Progress } from "../parts/goal.js";
import { GoalForm } from "../parts/goal-form.js";
import { Markdown } from "../parts/markdown.js";
import { Transcript } from "../parts/transcript.js";

/** Events bring nearly every change. This notices the rest, such as a deletion from another tab. */
const POLL = 30_000;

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
  const deleteIt = async () => {
    await remove(path);
    location.hash = `${home}/sessions`;
    notify("The session is deleted.");
  };
  const deletion = h(Confirmed, { label: "Delete", question: "Delete this session for good? Its files stay.", action: deleteIt });
  const damage = [loaded.data.damage, error, report.error].find((error) => error instanceof Damage);
  if (damage) return drawDamaged(info, home.slice("#/".length), damage, deletion);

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
  /** @type {Record<string, () => Child>} */
  const panes = {
    "": conversation,
    progress: () => null,
    files: () => h(Files, { path, turns: info.turns, version, saves: history.saves }),
    report: () => whenLoaded(report, (report) => report && drawReport(report.markdown)),
    "new-goal": () => newGoal(path, link, state),
  };
  /** @param {string} name @param {string} label */
  const tabLink = (name, label) => h("a", { class: name && `to-${name}`, href: name ? `${link}/${name}` : link, "aria-current": tab === name ? "page" : undefined }, label);
  return [
    h("div", { class: "session-head", tabIndex: -1 },
      h("div", "row title",
        h("h1", "clipped", titleOf(info)),
        isAsking ? badge("needs approval", "odd") : status && badge(status),
        report.data?.rewound && badge("files rewound", "odd"),
        info.read_only && badge("read-only"),
        h("span", "grow"),
        isWritable && status === "active" && h(Action, { action: () => post(`${path}/goal/pause`) }, "Pause"),
        isWritable && state?.outcome && status !== "done" && tab !== "progress" &&
          h("a", { class: "button to-progress", href: `${link}/progress` }, "Go on")),
      h("div", "row",
        h("nav", { class: "tabs grow", "aria-label": "Parts of the session" },
          tabLink("", "Conversation"), tabLink("progress", "Progress"), isWritable && [tabLink("files", "Files"), tabLink("report", "Report")]),
        deletion)),
    h("div", tab === "progress" ? "session-body only-progress" : "session-body",
      h("div", "pane", panes[tab]()),
      h(Progress, { path, link, info, state, history, report: report.data })),
  ];
}

/** @param {string} path @returns {Promise<{info: SessionInfo, state: GoalState | null, damage?: Damage} | null>} */
async function loadSession(path) {
  /** @type {SessionInfo | null} */
  const info = await getIfThere(path);
  try {
    return info && { info, state: info.goal ? await getIfThere(`${path}/goal`) : null };
  } catch (error) {
    if (info && error instanceof Damage) return { info, state: null, damage: error };
    throw error;
  }
}

/** @param {SessionInfo} info @param {string} profile @param {Error} damage @param {Child} deletion @returns {Child} */
function drawDamaged(info, profile, damage, deletion) {
  const flag = profile === "default" ? "" : ` --profile ${profile}`;
  return h("div", "padded stack",
    heading(titleOf(info), "This session is damaged, so it cannot go on. The files in its workspace are not affected."),
    problem(damage),
    h("div", "card",
      h("p", "", "The server's owner can restore it from a backup, or save the messages that can still be read:"),
      code(`sedulo sessions export ${info.id} --salvage${flag}`),
      h("p", "", worded("`sedulo doctor` finds any other damaged sessions."))),
    deletion);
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
