// The Skills view, which lists the skills with their trials, and pins, archives and restores them.

import { get, getIfThere, list, post } from "./api.js";
import { badge, button, code, count, diff, empty, folded, growing, h, heading, time } from "./dom.js";

/** @typedef {Skill & {drift: Drift | null}} Shown */

/** @param {Place} place @returns {Child[]} */
export function skills({ base, signal }) {
  /** @param {Skill} skill */
  const pathOf = (skill) => `${base}/skills/${encodeURIComponent(skill.name)}`;
  /** @param {number} wanted @returns {Promise<Page<Shown>>} */
  const load = async (wanted) => {
    /** @type {Page<Skill>} */
    const { items, next } = await list(`${base}/skills?all=true`, wanted);
    /** @param {Skill} skill */
    const withDrift = async (skill) => ({ ...skill, drift: skill.origin === "fork" && skill.state !== "archived" ? await getIfThere(`${pathOf(skill)}/drift`) : null });
    return { items: await Promise.all(items.map(withDrift)), next };
  };
  /** @param {Shown} skill */
  const row = (skill) => {
    const actions = skill.state === "archived" ? ["Restore"] : skill.pinned ? ["Unpin"] : ["Pin", "Archive"];
    return h("article", `card ${skill.state === "archived" ? "faded" : ""}`,
      h("div", "line",
        h("div", "line grow", h("strong", "", skill.name), badge(skill.origin), badge(skill.state, skill.state === "active" ? "good" : undefined), skill.pinned && badge("pinned"), skill.trial && verdict(skill.trial)),
        ...actions.map((action) => button(action, () => post(`${pathOf(skill)}/${action.toLowerCase()}`)))),
      h("p", "", skill.description),
      h("p", "muted", `${count(skill.uses, "use")} · ${count(skill.edits, "edit")}`, skill.last_used && h("span", "", " · last used ", time(skill.last_used))),
      skill.trial && h("p", "muted", grounds(skill.trial)),
      skill.observed.done + skill.observed.not_done > 0 && h("p", "muted", observed(skill.observed)),
      skill.drift && drift(skill.drift),
      ["active", "stale"].includes(skill.state) && folded("Read it", async () => code((await get(pathOf(skill))).text)));
  };
  return [
    heading("Skills", "Procedures that sessions can load: installed by people, learned, or forked to improve an installed one."),
    growing(signal, load, row, empty("No skills yet", "Reviews save procedures that worked. You can also add some with sedulo skills install.")),
  ];
}

/** @param {Drift} drift @returns {HTMLElement} */
function drift({ lines_added, lines_removed, behind, conflicts, diff: text }) {
  return h("details", "",
    h("summary", "", `Drift from its original: +${lines_added} −${lines_removed} lines `, behind && badge("update waits", "odd"), " ", conflicts.length > 0 && badge(count(conflicts.length, "conflict"), "bad")),
    diff(text));
}

/** @param {Trial} trial @returns {HTMLElement} */
function verdict({ verdict, stale }) {
  return stale ? badge("trial is stale", "odd") : badge(verdict, verdict === "helps" ? "good" : verdict === "harms" ? "bad" : undefined);
}

/** @param {Trial} trial @returns {string} */
function grounds(trial) {
  const other = trial.baseline === "original" ? "with its original" : "without it";
  const caveat = trial.stale ? " The skill or the model has changed since." : trial.verdict === "unproven" ? " Unproven is the normal answer for a small effect." : "";
  return `Trial: ${trial.with.passed} of ${trial.pairs} passed with it and ${trial.without.passed} ${other}, over ${count(trial.cases, "case")}, on ${trial.model}.${caveat}`;
}

/** @param {TrackRecord} record @returns {string} */
function observed({ done, not_done, turns }) {
  return `Observed in real goals, which is no proof: ${done} done, ${not_done} not done, ${count(turns, "turn")}.`;
}
