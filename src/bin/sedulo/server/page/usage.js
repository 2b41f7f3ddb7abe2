// The Usage view, which charts tokens by purpose and by day, and shows how many came from the provider's cache.

import { get } from "./api.js";
import { dollars, empty, h, heading, live } from "./dom.js";

const PARTS = ["Cached input", "Other input", "Output"];

/** @param {Place} place @returns {Child[]} */
export function usage({ base, signal }) {
  const load = async () => {
    /** @type {{days: DailyUsage[]}} */
    const { days } = await get(`${base}/usage?days=30`);
    const charts = [
      { title: "By purpose", bars: sum(days, (day) => day.purpose) },
      { title: "By day (UTC)", bars: sum(days, (day) => day.day.slice(0, 10)) },
    ];
    return days.length ? charts : [];
  };
  return [
    heading("Usage", "This profile's tokens and their cost in the last 30 days."),
    live(signal, load, chart, empty("No model calls yet", "Tokens show here after the first turn.")),
  ];
}

/**
 * Adds up the usage for each key. A sum holds the tokens of each of `PARTS` and then the cost, which is NaN if a
 * price is unknown.
 * @param {DailyUsage[]} days @param {(day: DailyUsage) => string} keyOf @returns {[string, number[]][]}
 */
function sum(days, keyOf) {
  /** @type {Map<string, number[]>} */
  const sums = new Map();
  for (const day of days) {
    const { input_tokens, cached_tokens, output_tokens, cost_usd } = day.usage;
    const parts = [cached_tokens, Math.max(0, input_tokens - cached_tokens), output_tokens, cost_usd ?? NaN];
    sums.set(keyOf(day), parts.map((tokens, index) => tokens + (sums.get(keyOf(day))?.[index] ?? 0)));
  }
  return [...sums];
}

/** @param {{title: string, bars: [string, number[]][]}} chart @returns {HTMLElement} */
function chart({ title, bars }) {
  /** @param {number[]} parts */
  const total = (parts) => parts.slice(0, PARTS.length).reduce((sum, tokens) => sum + tokens);
  const most = Math.max(...bars.map(([, parts]) => total(parts)));
  const rows = bars.map(([label, parts]) => {
    const about = PARTS.map((name, index) => `${name}: ${parts[index].toLocaleString()}`).join(", ");
    const cost = parts[PARTS.length];
    const pieces = parts.slice(0, PARTS.length).map((tokens, index) => {
      const piece = h("span", `part${index}`);
      piece.style.width = `${(100 * tokens) / most}%`;
      return piece;
    });
    const hits = Math.round((100 * parts[0]) / (parts[0] + parts[1] || 1));
    return h("div", "plot",
      h("strong", "", label),
      h("div", { className: "bar", role: "img", ariaLabel: about, title: about }, ...pieces),
      h("span", "muted", `${total(parts).toLocaleString()} · ${hits}% cache hits${Number.isNaN(cost) ? "" : ` · ${dollars(cost)}`}`));
  });
  const legend = PARTS.map((name, index) => h("span", "muted", h("i", `key part${index}`), name));
  return h("article", "card", h("div", "line", h("h2", "grow", title), ...legend), ...rows);
}
