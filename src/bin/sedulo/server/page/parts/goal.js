// The panel beside a conversation: the goal and its proof, the plan, the changed files and the cost.

import { remove } from "../lib/api.js";
import { count, figure, sentence, spending, tokensOf, whyItEnded, withoutCommands, words } from "../lib/format.js";
import { h } from "../lib/view.js";
import { Action, badge, gauge, worded } from "./controls.js";
import { ResumeForm } from "./goal-form.js";
import { ScorePlot } from "./plot.js";

/** @typedef {import("../lib/history.js").SessionHistory} SessionHistory */

const MAX_FILES = 12;
const MARKS = { pending: "○", in_progress: "◐", completed: "●", cancelled: "×" };

/** @param {string} title @param {Child[]} content @returns {VNode} */
const section = (title, ...content) => h("div", "section", h("h2", "", title), content);

/**
 * @param {object} props
 * @param {string} props.path The session's path in the API.
 * @param {string} props.link The session's address on the page.
 * @param {SessionInfo} props.info
 * @param {GoalState | null} props.state
 * @param {SessionHistory} props.history
 * @param {SessionReport | null | undefined} props.report
 */
export function Progress({ path, link, info, state, history, report }) {
  // The report also counts sub-agents and summaries, but the events are newer during a turn.
  const usage = report && tokensOf(report.usage) >= tokensOf(history.usage) ? report.usage : history.usage;
  const files = [...(report?.files ?? []), ...(state?.outcome?.ignored_files ?? [])];
  const findings = state?.outcome?.findings.map(({ detail }) => sentence(withoutCommands(detail))) ?? (state ? history.goal.findings : []);
  return h("aside", { class: "progress", "aria-label": "Progress", tabIndex: 0 },
    state && section("Goal", h("p", "prose", state.goal.text), standing(state, history)),
    report?.rewound && h("p", "problem", "The files were rewound after the checks last ran, so these results are not of the present files."),
    !info.read_only && controls(path, link, state),
    state && checks(state.goal, history.goal.checks),
    findings.length > 0 && section("Audit findings",
      h("ul", "", findings.map((finding) => h("li", "problem", worded(finding)))),
      h("small", "", "To accept such a change, exempt its file under More options when you resume the goal.")),
    state?.metric && section("Score",
      h("p", "", `From ${figure(state.metric.start)} to `, h("strong", "", figure(history.goal.scores.at(-1)?.best ?? state.metric.best))),
      h(ScorePlot, { start: state.metric.start, scores: history.goal.scores })),
    history.plan.length > 0 && section("Plan", h("ul", "", history.plan.map(({ content, status }) =>
      h("li", `todo ${status}`, h("span", { role: "img", "aria-label": words(status) }, MARKS[status]), h("span", "", content))))),
    files.length > 0 && section("Changed files",
      h("ul", "", files.slice(0, MAX_FILES).map(({ path, change }) => h("li", "", badge(change), " ", h("code", "", path)))),
      h("a", { href: `${link}/files` }, files.length > MAX_FILES ? `See all ${files.length}` : "See the diff")),
    section("Details", facts([
      ["Spent", spending(usage)],
      ["Workspace", h("code", "", info.workspace)],
      ...(state ? terms(state.goal) : []),
    ])));
}

/** @param {GoalState} state @param {SessionHistory} history @returns {Child} */
function standing({ turns, max_turns, outcome }, history) {
  const total = outcome?.total_turns ?? history.goal.earlierTurns + turns;
  return [
    gauge(`Turn ${turns} of ${max_turns}${total > turns ? ` · ${count(total, "turn")} in all` : ""}`, turns, max_turns),
    outcome && h("p", "muted prose reason", worded(whyItEnded(outcome))),
  ];
}

/** @param {string} path @param {string} link @param {GoalState | null} state @returns {Child} */
function controls(path, link, state) {
  /** @param {string} label */
  const begin = (label) => h("a", { class: "button", href: `${link}/new-goal` }, label);
  if (!state || state.outcome?.status === "done") return h("div", "row", begin(state ? "Set another goal" : "Set a goal"));
  const others = [begin("Replace"), h(Action, { action: () => remove(`${path}/goal`) }, "Clear")];
  return state.outcome ? h(ResumeForm, { path, state, beside: others }) : h("div", "row", others);
}

/** @param {Goal} goal @param {Map<string, boolean>} results @returns {Child} */
function checks(goal, results) {
  /** @param {string} check @param {boolean} isHidden */
  const row = (check, isHidden) => h("li", "",
    badge(results.has(check) ? (results.get(check) ? "passed" : "failed") : "not run"), " ",
    h("code", "", check), isHidden && h("span", "muted", " (hidden)"));
  const rows = [...goal.checks.map((check) => row(check, false)), ...(goal.hidden_checks ?? []).map((check) => row(check, true))];
  return rows.length > 0 && section("Checks", h("ul", "", rows));
}

/** @param {Goal} goal @returns {[string, Child][]} */
function terms(goal) {
  return [
    ["Done when", goal.criteria.join("\n")],
    ["Rules", goal.constraints.join("\n")],
    ["Stop when", goal.stop_conditions.join("\n")],
    ["Protected", goal.protect.join("\n")],
    ["Exempt", goal.allow?.join("\n")],
    ["Raise", goal.maximize && h("code", "", goal.maximize)],
    ["Lower", goal.minimize && h("code", "", goal.minimize)],
    ["Target", goal.target?.toString()],
    ["Effort", goal.effort],
    ["Audit", goal.no_audit && "off"],
    ["Judge", goal.checks_only && "off"],
    ["Context", goal.fresh_context && "fresh in each turn"],
  ];
}

/** Lists the facts that have a value. @param {[string, Child][]} all @returns {VNode} */
const facts = (all) => h("dl", "facts", all.map(([name, value]) => value && [h("dt", "", name), h("dd", "prose", value)]));
