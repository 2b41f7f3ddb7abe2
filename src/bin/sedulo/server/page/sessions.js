// The Sessions view, with the form that starts a goal and the list of calls that wait for approval.

import { getIfThere, list, post } from "./api.js";
import { badge, button, code, count, empty, field, form, gauge, growing, h, heading, live, time } from "./dom.js";

/** @param {string} base @param {string} session @param {[number, number] | null} [turns] @returns {string} */
export const linkTo = (base, session, turns) => `#/${base.split("/").pop()}/sessions/${session}${turns ? `/${turns.join("-")}` : ""}`;

/** @param {Place} place @returns {Child[]} */
export function sessions({ base, signal }) {
  /** @param {number} wanted @returns {Promise<Page<SessionInfo & {state: GoalState | null}>>} */
  const load = async (wanted) => {
    /** @type {Page<SessionInfo>} */
    const { items, next } = await list(`${base}/sessions`, wanted);
    /** @param {SessionInfo} info */
    const withGoal = async (info) => ({ ...info, state: info.goal === "active" ? await getIfThere(`${base}/sessions/${info.id}/goal`) : null });
    return { items: await Promise.all(items.map(withGoal)), next };
  };
  /** @param {SessionInfo & {state: GoalState | null}} info */
  const row = (info) =>
    h("a", { className: "card session", href: linkTo(base, info.id) },
      h("div", "line", h("strong", "grow", info.title || "No message yet"), badge(info.goal ?? "chat")),
      info.state && budget(info.state),
      h("p", "muted", `${count(info.turns, "turn")} · `, time(info.updated)));
  return [
    heading("Sessions", "A goal runs turn after turn, until its checks pass and the judge agrees."),
    approvals(base, signal, null),
    h("div", "card", goalForm(base, null)),
    growing(signal, load, row, empty("No sessions yet", "Start a goal above, or point a chat client at this server.")),
  ];
}

/** @param {GoalState} state @returns {HTMLElement} */
export const budget = (state) => gauge(`Turn ${state.turns} of ${state.max_turns}`, state.turns, state.max_turns);

/** Creates the form that starts a goal, in a new session if `session` is null. @param {string} base @param {string | null} session @returns {HTMLElement} */
export function goalForm(base, session) {
  const text = h("textarea", { required: true, rows: 2, placeholder: "Make the tests pass" });
  const check = h("input", { placeholder: "pytest -q" });
  const [hidden, protect, allow] = ["the agent never sees it", "tests/", "tests/old.py"].map((placeholder) => h("input", { placeholder }));
  const audit = h("select", {}, h("option", { value: "on" }, "on"), h("option", { value: "off" }, "off"));
  /** @param {HTMLInputElement} input */
  const given = (input) => (input.value.trim() ? [input.value] : []);
  const workspace = h("input", { placeholder: "default" });
  const turns = h("input", { type: "number", min: "1", max: "100000" });
  const levels = ["none", "low", "medium", "high", "max"].map((level) => h("option", { value: level }, level));
  const effort = h("select", {}, h("option", { value: "" }, "default"), ...levels);
  const pictures = h("input", { type: "file", multiple: true, accept: "image/png,image/jpeg,image/gif,image/webp" });
  const start = async () => {
    const images = await Promise.all([...(pictures.files ?? [])].map(encoded));
    const id = session ?? (await post(`${base}/sessions`, { workspace: workspace.value.trim() || null })).id;
    const proof = { checks: given(check), hidden_checks: given(hidden), protect: given(protect), allow: given(allow), no_audit: audit.value === "off" };
    await post(`${base}/sessions/${id}/goal`, { text: text.value, ...proof, max_turns: turns.valueAsNumber || null, effort: effort.value || null, images });
    text.value = pictures.value = "";
    location.hash = linkTo(base, id);
  };
  return form("Start goal", start, field("Goal", text, "wide"), field("Check (optional)", check),
    field("Hidden test (optional)", hidden), field("Protect (optional)", protect), field("Allow (optional)", allow), field("Audit", audit),
    !session && field("Workspace", workspace), field("Most turns", turns), field("Effort", effort), field("Images (optional)", pictures));
}

/** Reads a picture into the form that the API takes. @param {File} file @returns {Promise<{name: string, data: string}>} */
function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result) });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read; choose it again`));
    reader.readAsDataURL(file);
  });
}

/** @param {string} base @param {AbortSignal} signal @param {string | null} session @returns {HTMLElement} */
export function approvals(base, signal, session) {
  const load = async () => {
    /** @type {Page<WaitingCall>} */
    const { items } = await list(`${base}/approvals`);
    return items.filter((call) => !session || call.session === session);
  };
  /** @param {WaitingCall} call */
  const row = (call) => {
    /** @param {boolean} allow */
    const decide = (allow) => () => post(`${base}/approvals/${call.id}`, { allow });
    return h("div", "card urgent",
      h("div", "line", h("a", { className: "grow", href: linkTo(base, call.session) }, `${call.tool} waits for approval`), button("Allow", decide(true), "primary"), button("Deny", decide(false))),
      call.unsandboxed && h("p", "", `It would run with no sandbox, since ${call.unsandboxed}.`),
      code(call.arguments));
  };
  return live(signal, load, row, null);
}
