// Draws unified diffs.

import { count } from "../lib/format.js";
import { h, useState } from "../lib/view.js";
import { code } from "./controls.js";

const FIRST_LINES = 500;

/** @param {{text: string}} props */
export function DiffText({ text }) {
  const [shown, setShown] = useState(FIRST_LINES);
  const lines = text.replace(/\n$/, "").split("\n").filter((line) => !line.startsWith("\\ "));
  /** A removed line may itself begin with two dashes, so a file's header is known by its pair. @param {number} index */
  const opensFile = (index) => lines[index]?.startsWith("--- ") && lines[index + 1]?.startsWith("+++ ");
  /** @param {string} line @param {number} index */
  const draw = (line, index) => {
    if (opensFile(index)) return null;
    if (opensFile(index - 1)) return h("span", "file", (line.endsWith("/dev/null") ? lines[index - 1] : line).replace(/^.{4}([ab]\/)?/, ""));
    return h("span", line.startsWith("@@") ? "hunk" : line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "", line || " ");
  };
  return h("div", "diff",
    code(lines.slice(0, shown).map(draw)),
    lines.length > shown && h("button", { type: "button", onClick: () => setShown(shown * 4) }, `Show more of the ${count(lines.length, "line")}`));
}

/** Writes a replacement as the lines of a diff. @param {string} before @param {string} after @returns {string} */
export function replacement(before, after) {
  /** @param {string} sign @param {string} text */
  const marked = (sign, text) => (text ? text.replace(/\n$/, "").split("\n").map((line) => sign + line) : []);
  return [...marked("-", before), ...marked("+", after)].join("\n");
}

/** Splits git's diff of several files, and drops each file's header. @param {string} diff @returns {{path: string, text: string}[]} */
export function splitByFile(diff) {
  return diff.split(/^diff --git /m).slice(1).map((part) => {
    const [names, ...lines] = part.split("\n");
    const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
    const text = lines.includes("GIT binary patch") ? "This file is not text." : lines.slice(Math.max(firstHunk, 0)).join("\n");
    return { path: unquoted(names.slice(0, (names.length - 1) / 2)).slice("a/".length), text };
  });
}

/** Reads a path that git has put in quotes, in which a byte may be written in octal. @param {string} path @returns {string} */
function unquoted(path) {
  if (!path.startsWith('"')) return path;
  /** @type {Record<string, string | undefined>} */
  const escapes = { n: "\n", t: "\t", r: "\r" };
  /** @param {string} run */
  const decoded = (run) => new TextDecoder().decode(Uint8Array.from(run.split("\\").slice(1), (digits) => parseInt(digits, 8)));
  return path.slice(1, -1).replace(/((?:\\[0-7]{3})+)|\\(.)/g, (_, run, letter) => (run ? decoded(run) : (escapes[letter] ?? letter)));
}
