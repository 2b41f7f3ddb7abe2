// The skill library.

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
        h("div", "line grow", h("strong", "", skill.name), badge(skill.origin), badge(skill.state, skill.state === "active" ? "good" : undefined), skill.pinned && badge("pinned")),
        ...actions.map((action) => button(action, () => post(`${pathOf(skill)}/${action.toLowerCase()}`)))),
      h("p", "", skill.description),
      h("p", "muted", `${count(skill.uses, "use")} · ${count(skill.edits, "edit")}`, skill.last_used && h("span", "", " · last used ", time(skill.last_used))),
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
