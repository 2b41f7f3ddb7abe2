// The Usage view, which shows tokens and cost over time and by purpose.

import { get } from "../lib/api.js";
import { addUsage, dollars, NO_USAGE, spending, tokensOf } from "../lib/format.js";
import { useLoad } from "../lib/loading.js";
import { useDraft } from "../lib/store.js";
import { h } from "../lib/view.js";
import { empty, heading, whenLoaded } from "../parts/controls.js";
import { Field } from "../parts/forms.js";

const POLL = 30_000;
const DAY = 86_400_000;

/** @type {Record<string, string | undefined>} */
const PURPOSES = { main: "The agent", judge: "The judge", review: "Reviews", curator: "The curator", compression: "Summaries", trial: "Trials" };

/** @param {Place} place */
export function UsageView({ api }) {
  const draft = useDraft(`${api}/usage`);
  const length = Number(draft.values.days || 30);
  /** @type {Loaded<{days: DailyUsage[]}>} */
  const loaded = useLoad(`${api}/usage ${length}`, () => get(`${api}/usage?days=${length}`), { every: POLL });
  return [
    h("div", "row",
      h("div", "grow", heading("Usage", "This profile's tokens and their cost. Days are in UTC.")),
      h(Field, { draft, name: "days", label: "Period", choices: [["7", "7 days"], ["", "30 days"], ["90", "90 days"]] })),
    whenLoaded(loaded, ({ days }) => (days.length ? drawUsage(days, length) : empty("No model calls yet", "Tokens show here after the first turn."))),
  ];
}

/** @param {DailyUsage[]} days @param {number} length @returns {Child} */
function drawUsage(days, length) {
  const total = days.map((day) => day.usage).reduce(addUsage);
  const byDay = sums(days, ({ day }) => day.slice(0, 10));
  const priced = days.filter(({ usage }) => usage.cost_usd !== undefined);
  const knownCost = priced.reduce((sum, { usage }) => sum + (usage.cost_usd ?? 0), 0);
  /** @param {string} label @param {string} value */
  const tile = (label, value) => h("div", "card", h("dt", "muted", label), h("dd", "", value));
  return [
    h("dl", "tiles",
      tile(total.estimated ? "Tokens, partly estimated" : "Tokens", tokensOf(total).toLocaleString()),
      tile("Cost", priced.length ? `${priced.length < days.length ? "over " : ""}${dollars(knownCost)}` : "no price known"),
      tile("Cache hits", hits(total))),
    chart("Tokens by day", byDay, length, tokensOf, (tokens) => tokens.toLocaleString()),
    priced.length > 0 && chart("Cost by day", sums(priced, ({ day }) => day.slice(0, 10)), length, (usage) => usage.cost_usd ?? 0, dollars),
    table("Purpose", [...sums(days, ({ purpose }) => PURPOSES[purpose] ?? purpose)]),
    table("Day", [...byDay].reverse()),
  ];
}

/** @param {DailyUsage[]} days @param {(day: DailyUsage) => string} keyOf @returns {Map<string, Usage>} */
function sums(days, keyOf) {
  return days.reduce((sums, day) => sums.set(keyOf(day), addUsage(sums.get(keyOf(day)) ?? NO_USAGE, day.usage)), new Map());
}

/** @param {Usage} usage @returns {string} */
const hits = (usage) => `${Math.round((100 * usage.cached_tokens) / (usage.input_tokens || 1))}%`;

/**
 * Draws a column for each day. The table of days gives the same to a screen reader.
 * @param {string} title @param {Map<string, Usage>} byDay @param {number} length
 * @param {(usage: Usage) => number} measure @param {(value: number) => string} format @returns {VNode}
 */
function chart(title, byDay, length, measure, format) {
  const dates = Array.from({ length }, (_, index) => new Date(Date.now() - (length - 1 - index) * DAY).toISOString().slice(0, 10));
  const most = Math.max(...[...byDay.values()].map(measure));
  /** @param {string} date */
  const column = (date) => {
    const usage = byDay.get(date) ?? NO_USAGE;
    return h("span", { title: `${date}: ${spending(usage)}`, style: { height: `${(100 * measure(usage)) / (most || 1)}%` } });
  };
  return h("div", "card",
    h("div", "row", h("h2", "grow", title), h("span", "muted", `The highest is ${format(most)}`)),
    h("div", { class: "columns", "aria-hidden": "true" }, dates.map(column)),
    h("div", "row muted", h("small", "grow", dates[0]), h("small", "", dates.at(-1))));
}

/** @param {string} subject @param {[string, Usage][]} rows @returns {VNode} */
function table(subject, rows) {
  /** @param {Usage} usage */
  const cells = (usage) =>
    [usage.input_tokens.toLocaleString(), usage.output_tokens.toLocaleString(), hits(usage), usage.cost_usd === undefined ? "unknown" : dollars(usage.cost_usd)];
  return h("div", { class: "card scrolls", tabIndex: 0 },
    h("table", "figures",
      h("thead", "", h("tr", "", [subject, "Input", "Output", "Cached", "Cost"].map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", "", rows.map(([label, usage]) => h("tr", "", h("th", { scope: "row" }, label), cells(usage).map((cell) => h("td", "", cell)))))));
}
