// Draws Markdown. The parser's tokens become elements directly and no HTML is ever parsed, so there is nothing to sanitise:
// HTML in the text shows as text, and an image is only a link.

import { h, useMemo } from "../lib/view.js";
import { lexer } from "../vendor/marked.js";
import { code } from "./controls.js";

/** @typedef {import("../vendor/marked.js").Token} Token */

/** A longer text shows as it is, since parsing it for each streamed piece would stall the page. */
const MAX_LENGTH = 100_000;
const MAX_DEPTH = 24;

/** @type {Record<string, string | undefined>} */
const TAGS = { paragraph: "p", strong: "strong", em: "em", del: "del", blockquote: "blockquote", list_item: "li" };
/** @type {Record<string, string>} */
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", nbsp: "\u00a0" };

/** @param {{text: string}} props */
export function Markdown({ text }) {
  return useMemo(() => {
    try {
      if (text.length <= MAX_LENGTH) return h("div", "markdown", drawAll(lexer(text, { gfm: true, breaks: true }), 0));
    } catch {
      // The parser gives up on text that is nested thousands deep.
    }
    return h("p", "prose", text);
  }, [text]);
}

/** @param {Token[] | undefined} tokens @param {number} depth @returns {Child} */
const drawAll = (tokens, depth) => tokens?.map((token) => (depth > MAX_DEPTH ? token.raw : draw(token, depth + 1)));

/** @param {Token} token @param {number} depth @returns {Child} */
function draw(token, depth) {
  const [tag, inner] = [TAGS[token.type], drawAll(token.tokens, depth)];
  if (tag) return h(tag, "", inner);
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      return inner ?? token.text?.replace(/&(amp|lt|gt|quot|#39|nbsp);/g, (_, name) => ENTITIES[name]);
    case "escape":
      return token.text;
    case "br":
    case "hr":
      return h(token.type, "");
    case "heading":
      // The text's own levels would break the outline of the page around it.
      return h("h3", `level${token.depth}`, inner);
    case "codespan":
      return h("code", "", token.text);
    case "code":
      return code(token.text);
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "list":
      return h(token.ordered ? "ol" : "ul", { start: token.ordered ? token.start : undefined }, drawAll(token.items, depth));
    case "link":
    case "image":
      if (!/^(https?:\/\/|mailto:)/i.test(token.href ?? "")) return token.raw;
      return h("a", { href: token.href, title: token.href, target: "_blank", rel: "noopener noreferrer" }, token.text ? inner : token.href);
    case "table": {
      /** @param {string} tag @param {import("../vendor/marked.js").Cell[]} cells */
      const row = (tag, cells = []) => h("tr", "", cells.map((cell) => h(tag, cell.align ?? "", drawAll(cell.tokens, depth))));
      return h("div", { class: "scrolls", tabIndex: 0 },
        h("table", "", h("thead", "", row("th", token.header)), h("tbody", "", token.rows?.map((cells) => row("td", cells)))));
    }
    default:
      return h("span", "prose", token.raw);
  }
}
