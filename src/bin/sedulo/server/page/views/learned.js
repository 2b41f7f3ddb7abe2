// The Learned view, which lists changes and undoes them, and the Proposals view, which approves or rejects them.

import { notify } from "../lib/actions.js";
import { get, list, post } from "../lib/api.js";
import { useLoad } from "../lib/loading.js";
import { h } from "../lib/view.js";
import { Action, badge, empty, heading, sessionLink, time, useList, whenLoaded } from "../parts/controls.js";
import { DiffText } from "../parts/diff.js";
import { listedProposals } from "../parts/navigation.js";

const POLL = 10_000;

/** @type {Record<string, string | undefined>} */
const ACTORS = { user: "a person", review: "a review", import: "an import" };

/** @param {string} actor @returns {string} */
const by = (actor) => `by ${ACTORS[actor] ?? `the ${actor}`}`;

/** @param {string} home @param {string} session @param {[number, number] | null} turns @returns {Child} */
function source(home, session, turns) {
  const which = !turns ? "a session" : turns[0] === turns[1] ? `turn ${turns[0]}` : `turns ${turns.join("–")}`;
  return [" · ", h("a", { href: sessionLink(home, session, turns) }, `from ${which}`)];
}

/** @param {Place} place */
export function Learned({ api, home }) {
  const path = `${api}/changes`;
  const changes = useList(path, (wanted) => /** @type {Promise<Page<Change>>} */ (list(path, wanted)), { step: 10, every: POLL });
  /** @param {Change} change */
  const row = ({ id, summary, undone, actor, at, session, turns }) => {
    const undo = () => post(`${path}/${id}/undo`).then(() => notify(`Change ${id} is undone.`));
    return h("article", { key: id, class: "card", tabIndex: -1 },
      h("div", "row", h("h2", "grow", summary), undone ? badge("undone") : h(Action, { action: undo }, "Undo")),
      h("p", "muted", `Change ${id}, ${by(actor)} · `, time(at), session && source(home, session, turns)),
      h(ChangeDiff, { path: `${path}/${id}` }));
  };
  return [
    heading("Learned", "Every change to memory and skills, newest first. An undo keeps later edits, and can itself be undone."),
    changes(row, empty("Nothing learned yet", "After some turns, a review saves what is worth keeping. It will show here.")),
  ];
}

/** @param {{path: string}} props */
function ChangeDiff({ path }) {
  /** @type {Loaded<ChangeDetail>} */
  const detail = useLoad(path, () => get(path), { isFixed: true });
  return whenLoaded(detail, ({ steps }) => h(DiffText, { text: steps.map((step) => step.diff).join("") }));
}

/** @param {Place} place */
export function Proposals({ api, home }) {
  const path = `${api}/proposals`;
  /** @param {number} wanted */
  const load = async (wanted) => {
    /** @type {Page<Proposal>} */
    const page = await list(path, wanted);
    listedProposals.set(page.items.map(({ id }) => id).join());
    return page;
  };
  const proposals = useList(path, load, { every: POLL });
  /** @param {Proposal} proposal */
  const row = ({ id, summary, stale, actor, at, citations, diff }) => {
    /** @param {string} verb @param {string} outcome */
    const decide = (verb, outcome) => () => post(`${path}/${id}/${verb}`).then(() => notify(`The proposal is ${outcome}.`));
    return h("article", { key: id, class: "card" },
      h("div", "row",
        h("h2", "grow", summary),
        stale ? badge("stale") : h(Action, { kind: "primary", action: decide("approve", "approved") }, "Approve"),
        h(Action, { action: decide("reject", "rejected") }, "Reject")),
      h("p", "muted", `Proposed ${by(actor)} · `, time(at), citations.map(({ session, turns }) => source(home, session, turns))),
      stale && h("p", "", "What it would change has changed since, so it can only be rejected."),
      h(DiffText, { text: diff }));
  };
  return [
    heading("Proposals", "Changes to memory and skills that take effect only once you approve them."),
    proposals(row, empty("Nothing waits for approval", "Proposals from reviews and from the curator show here.")),
  ];
}
