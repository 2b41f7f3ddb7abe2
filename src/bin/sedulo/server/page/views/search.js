// The Search view, which finds earlier messages and notes.

import { list } from "../lib/api.js";
import { titleOf } from "../lib/format.js";
import { useDraft } from "../lib/store.js";
import { h, useLayoutEffect } from "../lib/view.js";
import { badge, empty, heading, sessionLink, time, useList } from "../parts/controls.js";
import { Field, Form } from "../parts/forms.js";

/** The words are part of the address, so Back returns to the results. @param {Place} place */
export function Search(place) {
  const draft = useDraft(`${place.api}/search`);
  const query = new URLSearchParams(place.parts[0]).get("q") ?? "";
  useLayoutEffect(() => void (query && draft.set({ q: query })), [query]);
  const action = () => (location.hash = `${place.home}/search/${new URLSearchParams({ q: draft.values.q?.trim() ?? "" })}`);
  return [
    heading("Search", "Find what was said in any session of this profile, and what has left memory."),
    h("div", "card inline", h(Form, { label: "Search", action }, h(Field, { draft, name: "q", label: "Words to find", attributes: { type: "search" } }))),
    query && h(Results, { place, query }),
  ];
}

/** @param {{place: Place, query: string}} props */
function Results({ place: { api, home }, query }) {
  const path = `${api}/search?${new URLSearchParams({ q: query })}`;
  const hits = useList(path, (wanted) => /** @type {Promise<Page<SearchHit>>} */ (list(path, wanted)));
  const terms = new RegExp(`(${query.match(/[\p{L}\p{N}]+/gu)?.join("|") ?? "$^"})`, "iu");
  /** @param {SearchHit} hit */
  const row = ({ session, title, turn, speaker, at, snippet }) =>
    h("a", { class: "card session", href: session ? sessionLink(home, session, turn ? [turn, turn] : null) : `${home}/memory` },
      session && h("strong", "clipped", titleOf({ title: title ?? "" })),
      h("p", "prose", (speaker === "agent" ? withoutJson(snippet) : snippet).split(terms).map((piece, index) => (index % 2 ? h("mark", "", piece) : piece))),
      h("p", "muted", badge(speaker), turn ? ` turn ${turn} · ` : " ", time(at)));
  return hits(row, empty("Nothing was found", "Try fewer or other words."));
}

/** Turns a tool call's arguments into `name: value`. A snippet is cut anywhere, so it cannot be parsed. @param {string} snippet @returns {string} */
function withoutJson(snippet) {
  const marks = /\\(["\\/tr])|(?:\[?\{|"?[\]}]*,)\s*"(\w+)":\s*(?:"|\[(?=\{))?|"[\]}]+|(?<=\d|true|false|null)\}+$/g;
  if (!/"\w+":|"\}|\\"/.test(snippet)) return snippet;
  return snippet.replace(marks, (_, escaped, name) => (name ? ` · ${name}: ` : (escaped?.replace(/[tr]/, " ") ?? ""))).replace(/^\s*· /, "").replace(/ {2,}/g, " ");
}
