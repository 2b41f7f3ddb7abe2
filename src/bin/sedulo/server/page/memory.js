// The Memory view, which lists the entries and shows how full each memory is.

import { get, list, post } from "./api.js";
import { button, empty, gauge, h, heading, live, notify } from "./dom.js";

/** @typedef {MemoryFill & {entries: MemoryEntry[]}} Memory */

/** @param {Place} place @returns {Child[]} */
export function memory({ base, signal }) {
  /** @returns {Promise<Memory[]>} */
  const load = async () => {
    /** @type {[{memories: MemoryFill[]}, Page<MemoryEntry>]} */
    const [{ memories }, { items }] = await Promise.all([get(`${base}/memory/fill`), list(`${base}/memory`)]);
    return memories.map((fill) => ({ ...fill, entries: items.filter((entry) => entry.target === fill.target) }));
  };
  /** @param {MemoryEntry} entry */
  const line = ({ target, text, excluded }) =>
    h("li", "line",
      h("div", "grow prose", text, excluded && h("p", "muted", `Kept out of prompts: ${excluded}`)),
      button("Remove", () => post(`${base}/memory/remove`, { target, text }).then(() => notify("Moved to the notes. You can undo that under Learned."))));
  /** @param {Memory} memory */
  const card = ({ target, used, limit, entries }) =>
    h("article", "card",
      h("h2", "", target === "user" ? "About the user" : "The agent's notes"),
      gauge(`${used.toLocaleString()} of ${limit.toLocaleString()} characters`, used, limit),
      entries.length ? h("ul", "", ...entries.map(line)) : empty("Nothing here yet", "Entries come from conversations and their reviews."));
  return [
    heading("Memory", "Every new session of this profile starts with these entries."),
    live(signal, load, card, empty("Memory is switched off", "Set memory.memory_enabled or memory.user_profile_enabled.")),
  ];
}
