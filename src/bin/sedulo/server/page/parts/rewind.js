// Puts a workspace's files back, once the user has seen which would change.

import { notify } from "../lib/actions.js";
import { get, post } from "../lib/api.js";
import { count } from "../lib/format.js";
import { useDraft } from "../lib/store.js";
import { h, useState } from "../lib/view.js";
import { Action, badge, warning } from "./controls.js";
import { Field, Form } from "./forms.js";

const MAX_NAMED = 200;

/** @type {Record<string, string | undefined>} */
const FATES = { added: "comes back", deleted: "is deleted" };

/** @typedef {{to: number} | {saved: number} | {undo: true}} Moment */

/** @param {{path: string, turns: number, saves: number[]}} props `saves` holds the turn after which each state was saved. */
export function RewindForm({ path, turns, saves }) {
  const draft = useDraft(`${path}/rewind`);
  const [warnings, setWarnings] = useState(/** @type {string[]} */ ([]));
  const [asked, setAsked] = useState(/** @type {{moment: Moment, label: string, files: FileChange[]} | null} */ (null));

  /** @type {[Moment, string][]} */
  const moments = [];
  for (let to = 0; to <= turns; to += 1) moments.push([{ to }, to ? `after turn ${to}` : "before the first turn"]);
  saves.forEach((turn, index) => moments.push([{ saved: index + 1 }, `just before rewind ${index + 1}, which followed turn ${turn}`]));
  /** @type {[string, string][]} */
  const choices = moments.map(([moment, label], index) => [index ? queryOf(moment) : "", label]);
  const chosen = moments.find(([moment]) => queryOf(moment) === draft.values.moment) ?? moments[0];

  /** @param {Moment} moment @param {string} label */
  const ask = async (moment, label) => {
    /** @type {Rewind} */
    const { files } = await get(`${path}/rewind?${queryOf(moment)}`);
    if (files.length) setAsked({ moment, label, files });
    else notify("The files are like that already.");
  };
  /** @param {Moment} moment */
  const rewind = async (moment) => {
    /** @type {Rewind} */
    const done = await post(`${path}/rewind`, moment);
    setAsked(null);
    setWarnings(done.warnings ?? []);
    notify(done.files.length ? `Put back ${count(done.files.length, "file")}.` : "The files were like that already.");
  };
  const undo = saves.length > 0 && h(Action, { action: () => ask({ undo: true }, "just before the latest rewind") }, "Undo");
  return h("div", { class: "card rewind", tabIndex: -1 },
    h("h2", "", "Put the files back"),
    h("p", "muted", "The files are saved first as they are now, so you can come back to them. The conversation stays."),
    asked
      ? [
        h("p", { class: "problem", role: "alert" },
          `This puts the whole folder back as it was ${asked.label}. That includes what you or other sessions have written there since. `,
          `It changes ${count(asked.files.length, "file")}:`),
        h("ul", "", asked.files.slice(0, MAX_NAMED).map(fate)),
        asked.files.length > MAX_NAMED && h("p", "muted", `and ${(asked.files.length - MAX_NAMED).toLocaleString()} more`),
        h("p", "row",
          h(Action, { kind: "danger", action: () => rewind(asked.moment) }, "Yes, rewind"),
          h(Action, { action: () => setAsked(null) }, "Cancel")),
      ]
      : h(Form, { label: "Rewind", action: () => ask(...chosen), beside: undo }, h(Field, { draft, name: "moment", label: "As they were", choices })),
    warnings.map(warning));
}

/** @param {Moment} moment @returns {string} */
const queryOf = (moment) => Object.entries(moment).map(([name, value]) => `${name}=${value}`).join("&");

/** @param {FileChange} file @returns {VNode} */
const fate = ({ path, change }) => h("li", "", h("code", "", path), " ", badge(FATES[change] ?? "is overwritten", change === "added" ? "good" : "bad"));
