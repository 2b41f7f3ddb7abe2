// The Skills view, which lists the skills with their trials, shows their text, and pins, archives and restores them.

import { get, getIfThere, list, post } from "../lib/api.js";
import { count } from "../lib/format.js";
import { useLoad } from "../lib/loading.js";
import { h } from "../lib/view.js";
import { Action, badge, empty, Folded, heading, time, useList, whenLoaded } from "../parts/controls.js";
import { DiffText } from "../parts/diff.js";
import { Markdown } from "../parts/markdown.js";

const POLL = 30_000;

/** @param {Place} place */
export function Skills({ api }) {
  const path = `${api}/skills?all=true`;
  const skills = useList(path, (wanted) => /** @type {Promise<Page<Skill>>} */ (list(path, wanted)), { every: POLL });
  return [
    heading("Skills", "Procedures that sessions can load: installed by people, learned, or forked to improve an installed one."),
    skills((skill) => card(`${api}/skills/${encodeURIComponent(skill.name)}`, skill), empty("No skills yet", "Reviews save the procedures that worked.")),
  ];
}

/** @param {string} path @param {Skill} skill @returns {VNode} */
function card(path, skill) {
  const { name, origin, state, pinned, trial, observed } = skill;
  const actions = state === "archived" ? ["Restore"] : pinned ? ["Unpin"] : ["Pin", "Archive"];
  const isWithheld = state === "archived" || state === "quarantined";
  return h("article", { key: `${name} ${origin} ${isWithheld}`, class: "card", tabIndex: -1 },
    h("div", "row",
      h("div", "row grow",
        h("h2", "", name), badge(origin), state !== "active" && badge(state), pinned && badge("pinned"),
        trial && (trial.stale ? badge("trial is stale", "odd") : badge(trial.verdict))),
      actions.map((label) => h(Action, { key: label, action: () => post(`${path}/${label.toLowerCase()}`) }, label))),
    h("p", "", skill.description),
    h("p", "muted", `${count(skill.uses, "use")} · ${count(skill.edits, "edit")}`, skill.last_used && [" · last used ", time(skill.last_used)]),
    trial && h("p", "muted", grounds(trial)),
    observed.done + observed.not_done > 0 &&
      h("p", "muted", `Observed in real goals, which is no proof: ${observed.done} done, ${observed.not_done} not done, ${count(observed.turns, "turn")}.`),
    h(Folded, { summary: "Read it", draw: () => h(SkillText, { path: `${path}?withheld=${isWithheld}` }) }),
    origin === "fork" && state !== "archived" && h(Folded, { summary: "Compare it with its original", draw: () => h(SkillDrift, { path: `${path}/drift` }) }));
}

/** @param {{path: string}} props */
function SkillText({ path }) {
  /** @type {Loaded<{text: string}>} */
  const loaded = useLoad(path, () => get(path));
  return whenLoaded(loaded, ({ text }) => h("div", "sunken", h(Markdown, { text: text.replace(/^---\r?\n.*?\n---\r?\n/s, "") })));
}

/** @param {{path: string}} props */
function SkillDrift({ path }) {
  /** @type {Loaded<Drift | null>} */
  const loaded = useLoad(path, () => getIfThere(path));
  return whenLoaded(loaded, (drift) => drift ? [
    h("p", "row",
      `+${drift.lines_added} −${drift.lines_removed} lines`,
      drift.behind && badge("update waits", "odd"),
      drift.conflicts.length > 0 && badge(count(drift.conflicts.length, "conflict"), "bad")),
    h(DiffText, { text: drift.diff }),
  ] : h("p", "muted", "There is no original to compare it with."));
}

/** @param {Trial} trial @returns {string} */
function grounds(trial) {
  const other = trial.baseline === "original" ? "with its original" : "without it";
  const result = `${trial.with.passed} of ${trial.pairs} passed with it and ${trial.without.passed} ${other}`;
  const caveat = trial.stale ? " The skill or the model has changed since." : trial.verdict === "unproven" ? " Unproven is the normal answer for a small effect." : "";
  return `Trial: ${result}, over ${count(trial.cases, "case")}, on ${trial.model}.${caveat}`;
}
