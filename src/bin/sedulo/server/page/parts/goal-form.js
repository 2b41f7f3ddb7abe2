// The forms that start a goal and resume one.

import { post } from "../lib/api.js";
import { useDraft } from "../lib/store.js";
import { h } from "../lib/view.js";
import { Folded } from "./controls.js";
import { Field, Form, useImages } from "./forms.js";

/** @typedef {Omit<import("./forms.js").FieldProps, "draft"> & {resumes?: boolean}} Option The API's field, and whether a resume takes it. */

/** @type {Option} */
const CHECKS = { name: "checks", label: "Check", kind: "lines", hint: "Commands that must succeed, one on each line.", resumes: true };
/** @type {Option} */
const TURNS = { name: "max_turns", label: "Most turns", kind: "count", resumes: true };

/** @type {[string, Option[]][]} */
const GROUPS = [
  ["Proof", [
    { name: "hidden_checks", label: "Hidden checks", kind: "lines", hint: "The agent sees neither them nor their output.", resumes: true },
    { name: "criteria", label: "Done when", kind: "lines", hint: "What the judge must see met, one on each line.", resumes: true },
    { name: "protect", label: "Protected files", kind: "lines", hint: "Patterns of files that must not change.", resumes: true },
    { name: "allow", label: "Files exempt from the audit", kind: "lines", hint: "Their change may cost tests or alter a check.", resumes: true },
    { name: "no_audit", label: "No audit", kind: "box", hint: "Exit codes alone count.", resumes: true },
    { name: "checks_only", label: "No judge", kind: "box", hint: "The checks decide alone." },
  ]],
  ["A number to improve", [
    { name: "metric", label: "Measure with", hint: "A command whose last printed number is the score." },
    { name: "direction", label: "Better is", choices: [["", "higher"], ["minimize", "lower"]] },
    { name: "target", label: "Target", kind: "number", hint: "The score at which the work is done.", resumes: true },
  ]],
  ["How to work", [
    { name: "constraints", label: "Rules", kind: "lines", hint: "What the agent must keep to, one on each line." },
    { name: "stop_conditions", label: "Stop when", kind: "lines", hint: "Conditions under which it ends as blocked." },
    { name: "effort", label: "Effort", choices: ["", "none", "low", "medium", "high", "max"].map((level) => [level, level || "default"]) },
    { name: "fresh_context", label: "Fresh context", kind: "box", hint: "Each turn starts from the plan and a note.", resumes: true },
  ]],
  ["Budget", [
    { name: "max_cost", label: "Most dollars", kind: "number", resumes: true },
    { name: "max_tokens", label: "Most tokens", kind: "count", resumes: true },
    { name: "max_seconds", label: "Most seconds", kind: "count", resumes: true },
  ]],
];

/** @param {string | undefined} text @returns {string[]} */
export const linesOf = (text = "") => text.split("\n").map((line) => line.trim()).filter(Boolean);

/** Turns what was typed into the body of a request. An empty field is left out. @param {Values} values @returns {object} */
function contract(values) {
  const options = [CHECKS, TURNS, ...GROUPS.flatMap(([, options]) => options)].filter(({ name }) => values[name]?.trim());
  const { metric, direction, ...body } = Object.fromEntries(options.map(({ name, kind }) => {
    const text = values[name];
    return [name, kind === "lines" ? linesOf(text) : kind === "box" ? true : kind ? Number(text) : text];
  }));
  return { text: values.text ?? "", ...body, ...(metric && { [direction ? "minimize" : "maximize"]: metric }) };
}

/** It starts open if any of its fields is filled in, so that nothing is sent unseen. @param {Draft} draft @param {[string, Option[]][]} groups */
function moreOptions(draft, groups) {
  const isOpen = groups.some(([, options]) => options.some(({ name }) => draft.values[name]));
  /** @param {[string, Option[]]} group */
  const group = ([title, options]) =>
    options.length > 0 && h("fieldset", "fields", h("legend", "", title), options.map((option) => h(Field, { draft, ...option })));
  return h(Folded, { kind: "wide", summary: "More options", isOpen, draw: () => groups.map(group) });
}

/** @param {{name: string, start: (goal: object) => Promise<unknown>, beside?: Child, children?: Child}} props `name` names the draft. */
export function GoalForm({ name, start, beside, children }) {
  const [draft, images] = [useDraft(name), useImages()];
  const action = async () => {
    if (!draft.values.text?.trim()) throw new Error("Say what the goal is.");
    await start({ ...contract(draft.values), images: await images.read() });
    draft.clear();
  };
  return h(Form, { label: "Start goal", action, beside: [beside, images.picker] },
    h(Field, { draft, name: "text", label: "Goal", kind: "text", attributes: { placeholder: "Make the tests pass" } }),
    h(Field, { draft, ...CHECKS, attributes: { placeholder: "pytest -q" } }),
    children,
    h(Field, { draft, ...TURNS }),
    moreOptions(draft, GROUPS));
}

/** @param {{path: string, state: GoalState, beside: Child}} props `path` is the session's. */
export function ResumeForm({ path, state, beside }) {
  const draft = useDraft(`${path}/resume/${state.id}`);
  const action = () => post(`${path}/goal/resume`, contract(draft.values)).then(draft.clear);
  /** @type {[string, Option[]][]} */
  const groups = GROUPS.map(([title, options], index) => [title, [...(index ? [] : [CHECKS]), ...options.filter((option) => option.resumes)]]);
  return h(Form, { label: "Resume", action, beside },
    h(Field, { draft, name: "text", label: "Further instructions", kind: "text", attributes: { rows: 1 } }),
    h(Field, { draft, ...TURNS, hint: "A fresh budget for the next run.", attributes: { placeholder: state.max_turns } }),
    moreOptions(draft, groups));
}
