// What a session changed in its workspace, and the way to rewind it.

import { get } from "../lib/api.js";
import { useLoad } from "../lib/loading.js";
import { useDraft } from "../lib/store.js";
import { h } from "../lib/view.js";
import { badge, empty, Folded, warning, whenLoaded } from "./controls.js";
import { DiffText, splitByFile } from "./diff.js";
import { Field } from "./forms.js";
import { RewindForm } from "./rewind.js";

/** With more files than this, each starts folded. */
const MAX_OPEN_FILES = 10;

/** @param {{path: string, turns: number, version: number, saves: number[]}} props `path` is the session's. */
export function Files({ path, turns, version, saves }) {
  const draft = useDraft(`${path}/files`);
  const source = `${path}/diff${draft.values.turn ? `?turn=${draft.values.turn}` : ""}`;
  /** @type {Loaded<Diff>} */
  const diff = useLoad(source, () => get(source), { version });
  /** @type {[string, string][]} */
  const choices = Array.from({ length: turns + 1 }, (_, turn) => (turn ? [String(turn), `turn ${turn}`] : ["", "the whole session"]));
  return h("div", "stack",
    h("div", "fields", h(Field, { draft, name: "turn", label: "Changes of", choices })),
    whenLoaded(diff, drawDiff),
    h(RewindForm, { path, turns, saves }));
}

/** @param {Diff} diff @returns {Child} */
function drawDiff({ files, diff, warnings }) {
  const parts = splitByFile(diff);
  /** @param {FileChange} file */
  const row = ({ path, change }) => {
    const text = parts.flatMap((part) => (part.path === path ? [part.text] : [])).join("");
    const draw = () => (text ? h(DiffText, { text }) : h("p", "muted", "This file is too large to show."));
    return h(Folded, { key: path, kind: "card", isOpen: files.length <= MAX_OPEN_FILES, summary: [h("code", "", path), " ", badge(change)], draw });
  };
  return [warnings?.map(warning), files.length ? files.map(row) : empty("No files have changed", "What the agent writes in its workspace shows here.")];
}
