// The Learned view, which lists changes and undoes them, and the Proposals view, which approves or rejects them.

import { get, list, post } from "./api.js";
import { badge, button, diff, empty, failure, fill, growing, h, heading, notify, time } from "./dom.js";
import { linkTo } from "./sessions.js";

/** @param {string} base @param {string} session @param {[number, number] | null} turns @returns {HTMLElement} */
function source(base, session, turns) {
  const which = !turns ? "a session" : turns[0] === turns[1] ? `turn ${turns[0]}` : `turns ${turns.join("–")}`;
  return h("span", "", " · ", h("a", { href: linkTo(base, session, turns) }, `from ${which}`));
}

/** @param {Place} place @returns {Child[]} */
export function learned({ base, signal }) {
  /** @param {Change} change */
  const row = (change) => {
    const body = h("div", "", h("p", "loading", "Loading…"));
    /** @type {Promise<ChangeDetail>} */
    const detail = get(`${base}/changes/${change.id}`);
    detail.then(({ steps }) => diff(steps.map((step) => step.diff).join(""))).catch(failure).then((shown) => fill(body, shown));
    const undo = () => post(`${base}/changes/${change.id}/undo`).then(() => notify(`Change ${change.id} is undone.`));
    return h("article", `card ${change.undone ? "faded" : ""}`,
      h("div", "line", h("strong", "grow", change.summary), change.undone ? badge("undone") : button("Undo", undo)),
      h("p", "muted", `Change ${change.id} by the ${change.actor} · `, time(change.at), change.session && source(base, change.session, change.turns)),
      body);
  };
  return [
    heading("Learned", "Every change to memory and skills, newest first. An undo keeps later edits, and can itself be undone."),
    growing(signal, (wanted) => list(`${base}/changes`, wanted), row, empty("Nothing learned yet", "After some turns, a review saves what is worth keeping. It will show here.")),
  ];
}

/** @param {Place} place @returns {Child[]} */
export function proposals({ base, signal }) {
  /** @param {Proposal} proposal */
  const row = (proposal) => {
    /** @param {string} verb @param {string} outcome */
    const decide = (verb, outcome) => () => post(`${base}/proposals/${proposal.id}/${verb}`).then(() => notify(`Proposal ${proposal.id} is ${outcome}.`));
    return h("article", "card",
      h("div", "line",
        h("strong", "grow", proposal.summary),
        proposal.stale ? badge("stale") : button("Approve", decide("approve", "approved"), "primary"),
        button("Reject", decide("reject", "rejected"))),
      h("p", "muted", `Proposal ${proposal.id} by the ${proposal.actor} · `, time(proposal.at), ...proposal.citations.map(({ session, turns }) => source(base, session, turns))),
      proposal.stale && h("p", "", "Its files have changed since, so it can only be rejected."),
      diff(proposal.diff));
  };
  return [
    heading("Proposals", "Changes that take effect only once you approve them."),
    growing(signal, (wanted) => list(`${base}/proposals`, wanted), row, empty("Nothing waits for approval", "With learning.approval set, all background learning comes here first.")),
  ];
}
