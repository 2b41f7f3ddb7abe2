// What a session changed in its workspace, and the way to rewind it.

import { notify } from "../lib/actions.js";
import { get, post } from "../lib/api.js";
import { count, sentence, withoutCommands } from "../lib/format.js";
import { useLoad } from "../lib/loading.js";
import { useDraft } from "../lib/store.js";
import { h, useState } from "../lib/view.js";
import { Action, badge, empty, Folded, whenLoaded } from "./controls.js";
import { DiffText, splitByFile } from "./diff.js";
import { Field, Form } from "./forms.js";

/** With more files than this, each starts folded. */
const MAX_OPEN_FILES = 10;

/** @param {{path: string, turns: number, version: number, hasRewound: boolean}} props `path` is the session's. */
export function Files({ path, turns, version, hasRewound }) {
  const draft = useDraft(`${path}/files`);
  const [warnings, setWarnings] = useState(/** @type {string[]} */ ([]));
  const source = `${path}/diff${draft.values.turn ? `?turn=${draft.values.turn}` : ""}`;
  /** @type {Loaded<Diff>} */
  const diff = useLoad(source, () => get(source), { version });

  /** @param {object} moment */
  const rewind = async (moment) => {
    /** @type {Rewind} */
    const done = await post(`${path}/rewind`, moment);
    setWarnings(done.warnings ?? []);
    notify(done.files.length ? `Put back ${count(done.files.length, "file")}.` : "The files were like that already.");
  };
  /** @param {string} none @param {string} prefix @returns {[string, string][]} */
  const choices = (none, prefix) => Array.from({ length: turns + 1 }, (_, turn) => (turn ? [String(turn), `${prefix} ${turn}`] : ["", none]));
  const undo = hasRewound && h(Action, { action: () => rewind({ undo: true }) }, "Undo");
  return h("div", "stack",
    h("div", "fields", h(Field, { draft, name: "turn", label: "Changes of", choices: choices("the whole session", "turn") })),
    whenLoaded(diff, drawDiff),
    h("div", "card",
      h("h2", "", "Put the files back"),
      h("p", "muted", "The files are saved first as they are now, so you can undo this. The conversation stays."),
      h(Form, { label: "Rewind", action: () => rewind({ to: Number(draft.values.to ?? 0) }), beside: undo },
        h(Field, { draft, name: "to", label: "As they were", choices: choices("before the first turn", "after turn") })),
      warnings.map(warning)));
}

/** @param {string} text @returns {VNode} */
const warning = (text) => h("p", "note", badge("warning"), " ", sentence(withoutCommands(text)));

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
