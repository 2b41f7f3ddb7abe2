// The Memory view, which adds, edits and removes entries, and lists the notes.

import { notify } from "../lib/actions.js";
import { get, list, post } from "../lib/api.js";
import { useLoad } from "../lib/loading.js";
import { useDraft } from "../lib/store.js";
import { h, useLayoutEffect, useRef } from "../lib/view.js";
import { Action, empty, gauge, heading, useList, whenLoaded } from "../parts/controls.js";
import { Field, Form } from "../parts/forms.js";

const POLL = 15_000;

/** @type {Record<string, string | undefined>} */
const TITLES = { user: "About the user", memory: "About the work" };

/** @param {Place} place */
export function Memory({ api }) {
  /** @type {Loaded<[{memories: MemoryFill[]}, Page<MemoryEntry>]>} */
  const loaded = useLoad(`${api}/memory`, () => Promise.all([get(`${api}/memory/fill`), list(`${api}/memory`)]), { every: POLL });
  const notes = useList(`${api}/notes`, (wanted) => /** @type {Promise<Page<Note>>} */ (list(`${api}/notes`, wanted)), { step: 10 });
  return [
    heading("Memory", "Every new session of this profile starts with these entries."),
    whenLoaded(loaded, ([{ memories }, { items }]) => memories.length
      ? memories.map((fill) => h(Target, { key: fill.target, api, fill, entries: items.filter((entry) => entry.target === fill.target) }))
      : empty("Memory is switched off", "The server's owner can switch it on in the settings.")),
    h("div", "card",
      h("h2", "", "Notes"),
      h("p", "muted", "What has left memory. A search finds it, but no session starts with it."),
      notes(({ day, text }) => h("p", "entry prose", h("span", "muted", `${day} · `), text), h("p", "muted", "There are no notes yet."))),
  ];
}

/** @param {{api: string, fill: MemoryFill, entries: MemoryEntry[]}} props */
function Target({ api, fill: { target, used, limit }, entries }) {
  const [draft, title] = [useDraft(`${api}/memory/${target}`), TITLES[target] ?? target];
  const add = async () => {
    /** @type {{change: string | null}} */
    const { change } = await post(`${api}/memory`, { target, text: draft.values.text ?? "" });
    draft.clear();
    notify(change ? "The entry is added." : "That is in memory already.");
  };
  return h("article", { class: "card", tabIndex: -1 },
    h("div", "row", h("h2", "grow", title), gauge(`${used.toLocaleString()} of ${limit.toLocaleString()} characters`, used, limit)),
    h("ul", "", entries.map((entry) => h(Entry, { key: entry.text, api, entry }))),
    h("div", "inline", h(Form, { label: "Add", action: add },
      h(Field, { draft, name: "text", label: `New entry ${title.toLowerCase()}`, kind: "text", attributes: { rows: 1 } }))));
}

/** @param {{api: string, entry: MemoryEntry}} props */
function Entry({ api, entry: { target, text, excluded } }) {
  const draft = useDraft(`${api}/memory/${target}/${text}`);
  const save = () => post(`${api}/memory/replace`, { target, old: text, text: draft.values.text }).then(draft.clear);
  const forget = () => post(`${api}/memory/remove`, { target, text }).then(() => notify("The entry has moved to the notes below."));
  const [item, isEditing] = [useRef(/** @type {HTMLElement | null} */ (null)), draft.values.text !== undefined];
  useLayoutEffect(() => item.current?.querySelector("textarea")?.focus(), [isEditing]);
  return h("li", { class: "entry", tabIndex: -1, ref: item },
    !isEditing
      ? h("div", "row",
        h("div", "grow prose", text, excluded && h("p", "muted", `Kept out of prompts: ${excluded}`)),
        h(Action, { action: () => draft.set({ text }) }, "Edit"),
        h(Action, { action: forget }, "Remove"))
      : h(Form, { label: "Save", action: save, beside: h(Action, { action: draft.clear }, "Cancel") },
        h(Field, { draft, name: "text", label: "Edited entry", kind: "text" })));
}
