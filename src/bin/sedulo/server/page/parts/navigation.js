// The bar that leads to the views, the recent sessions and the other profiles.

import { list, signOut } from "../lib/api.js";
import { titleOf } from "../lib/format.js";
import { useLoad } from "../lib/loading.js";
import { Store, useStore } from "../lib/store.js";
import { h } from "../lib/view.js";
import { sessionLink } from "./controls.js";

const POLL = 30_000;
const RECENT_SESSIONS = 8;

/** The ids of the proposals that their view last loaded. The count beside its link is loaded again when they change. */
export const listedProposals = new Store("");

export const brand = () => h("span", "brand", h("img", { src: "page/icon.svg", alt: "" }), "sedulo");

/** @param {{profiles: string[], profile: string, view: string, children?: Child}} props */
export function Sidebar({ profiles, profile, view, children }) {
  /** @type {ElementProps["onChange"]} */
  const onChange = (event) => (location.hash = `#/${event.currentTarget.value}/${view}`);
  return h("header", "sidebar",
    h("button", { class: "skip", onClick: () => document.querySelector("main")?.focus() }, "Skip to the content"),
    brand(),
    h("select", { "aria-label": "Profile", value: profile, onChange }, profiles.map((name) => h("option", { value: name }, name))),
    children,
    h("button", { class: "quiet leave", onClick: () => signOut() }, "Sign out"));
}

/** @param {{place: Place, titles: string[], view: string}} props */
export function Links({ place, titles, view }) {
  const { api, home, parts } = place;
  /** @type {Loaded<Page<Proposal>>} */
  const { data: proposals } = useLoad(`${api}/proposals count`, () => list(`${api}/proposals`, 9), { every: POLL, version: useStore(listedProposals) });
  const waiting = proposals?.items.length ? `${proposals.items.length}${proposals.next ? "+" : ""}` : "";
  /** @param {string} title */
  const link = (title) => {
    const isCounted = title === "Proposals" && waiting;
    const current = title.toLowerCase() === view ? "page" : undefined;
    return h("a", { href: `${home}/${title.toLowerCase()}`, "aria-current": current, title: isCounted ? `${waiting} waiting` : undefined },
      title, isCounted && h("span", { class: "badge odd", "aria-hidden": "true" }, waiting));
  };
  return [h("nav", { class: "views", "aria-label": "Views" }, titles.map(link)), (view !== "sessions" || parts[0]) && h(Recent, { place })];
}

/** @param {{place: Place}} props */
function Recent({ place: { api, home, parts } }) {
  const path = `${api}/sessions?order=updated`;
  /** @type {Loaded<Page<SessionInfo>>} */
  const { data } = useLoad(`${path} recent`, () => list(path, RECENT_SESSIONS), { every: POLL, version: parts[0] });
  /** @param {SessionInfo} info */
  const link = (info) =>
    h("a", { key: info.id, href: sessionLink(home, info.id), "aria-current": info.id === parts[0] ? "true" : undefined }, h("span", "clipped", titleOf(info)));
  return Boolean(data?.items.length) && h("nav", { class: "recent", "aria-label": "Recent" }, h("small", "", "Recent"), data?.items.map(link));
}
