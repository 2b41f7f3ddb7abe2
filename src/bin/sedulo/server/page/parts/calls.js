// Describes a tool call as an action: a verb, what it acts on, and the details.

import { count, words } from "../lib/format.js";
import { h } from "../lib/view.js";
import { badge, code } from "./controls.js";
import { DiffText, replacement } from "./diff.js";

/**
 * @typedef {object} Wording
 * @property {string} verb
 * @property {string[]} subject The arguments that may name what the call acts on. The first that is given counts.
 */

/** @type {Map<string, Wording>} */
const WORDINGS = new Map(Object.entries({
  terminal: { verb: "Run", subject: ["command"] },
  check: { verb: "Run the check", subject: ["command"] },
  process: { verb: "Background commands:", subject: ["action"] },
  read_file: { verb: "Read", subject: ["path"] },
  write_file: { verb: "Write", subject: ["path"] },
  patch: { verb: "Edit", subject: ["path"] },
  search_files: { verb: "Search the files for", subject: ["pattern"] },
  delegate_task: { verb: "Hand to a sub-agent", subject: ["goal"] },
  todo: { verb: "Update the plan", subject: [] },
  give_up: { verb: "Give up:", subject: ["reason"] },
  session_search: { verb: "Search earlier sessions", subject: ["query"] },
  memory: { verb: "Change memory", subject: ["content", "old_text"] },
  skills_list: { verb: "List the skills", subject: ["query"] },
  skill_view: { verb: "Load the skill", subject: ["name"] },
  skill_manage: { verb: "Change the skill", subject: ["name"] },
}));

/**
 * Every argument shows in the subject or the details, because people approve calls by this description.
 * @param {string} tool @param {string} json
 * @returns {{verb: string, subject: string, details: () => Child}}
 */
export function describeCall(tool, json) {
  const { verb, subject: names } = WORDINGS.get(tool) ?? { verb: `Use ${tool}`, subject: [] };
  const given = parsed(json);
  if (!given) return { verb, subject: "", details: () => code(json) };
  /** Takes a text out of the arguments that have still to be shown. @param {string | undefined} name */
  const take = (name = "") => {
    const value = given.get(name);
    return typeof value === "string" && given.delete(name) ? value : "";
  };
  const subject = take(names.find((name) => given.has(name)));
  const isEdit = ["write_file", "patch", "skill_manage"].includes(tool);
  const diff = isEdit ? [replacement(take("old_string"), take("new_string")), take("patch")].filter(Boolean).join("\n") : "";
  // A call holds only a file's new text. Drawn as a diff, that would seem to remove nothing.
  const wholeTexts = isEdit ? ["content", "file_content"].filter((name) => typeof given.get(name) === "string").map((name) => take(name)) : [];
  const details = () => [
    wholeTexts.length > 0 && h("p", "note", badge("whole file", "odd"), " This replaces any file at that path whole. What it held before is not shown."),
    wholeTexts.map((text) => (text ? code(text) : h("p", "muted", "The new text is empty."))),
    diff && h(DiffText, { text: diff }),
    given.size > 0 && h("dl", "facts", [...given].map(([name, value]) => [h("dt", "", words(name)), h("dd", "prose", plain(value))])),
  ];
  const steps = given.get("todos");
  return { verb: tool === "todo" && Array.isArray(steps) ? `${verb}: ${count(steps.length, "step")}` : verb, subject, details };
}

/** @param {string} json @returns {Map<string, unknown> | null} */
function parsed(json) {
  try {
    const value = JSON.parse(json);
    return value && typeof value === "object" && !Array.isArray(value) ? new Map(Object.entries(value)) : null;
  } catch {
    return null;
  }
}

/** @param {unknown} value @returns {string} */
function plain(value) {
  if (Array.isArray(value)) return value.map(plain).join("\n");
  if (!value || typeof value !== "object") return String(value);
  return Object.entries(value).map(([name, inner]) => `${words(name)}: ${plain(inner)}`).join(", ");
}
