// Turns numbers, times and the API's words into text for people.

/** @param {number} number @param {string} noun @returns {string} */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} cost @returns {string} */
export const dollars = (cost) => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;

/** @param {number} score @returns {string} */
export const figure = (score) => score.toLocaleString(undefined, { maximumSignificantDigits: 8 });

/** @param {string} name A name such as `out_of_budget`. @returns {string} */
export const words = (name) => name.replaceAll("_", " ");

/** @param {string} path @returns {string} */
export const folderName = (path) => path.split("/").pop() || path;

/** @param {{title?: string} | undefined} session @returns {string} */
export const titleOf = (session) => session?.title || "New session";

/** Gives the text a full stop, and a capital unless it begins with a name such as `a.txt`. @param {string} text @returns {string} */
export function sentence(text) {
  const begun = text.trim().replace(/^[a-z](?=[a-z']*[\s,:])/, (letter) => letter.toUpperCase());
  return begun && !/[.!?…]$/.test(begun) ? `${begun}.` : begun;
}

/** Drops the clauses of the server's message that only the command line could act on. @param {string} text @returns {string} */
export function withoutCommands(text) {
  const [first, ...rest] = text.split(/(?=; |\. )/);
  return first + rest.filter((clause) => !/`sedulo |[ `]--[a-z]|\/openapi\.json/.test(clause)).join("");
}

/** Says why a goal's run ended. @param {GoalOutcome} outcome @returns {string} */
export const whyItEnded = ({ reason }) => (reason === "paused on request" ? "It waits until you resume it." : sentence(withoutCommands(reason)));

/** @param {string} time @returns {string} */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${count(minutes, "minute")} ago`;
  if (minutes < 24 * 60) return `${count(Math.floor(minutes / 60), "hour")} ago`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/** @type {Usage} */
export const NO_USAGE = { input_tokens: 0, cached_tokens: 0, output_tokens: 0 };

/** @param {Usage} usage @returns {number} */
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;

/** The sum has a cost only if the cost of every token is known. @param {Usage} one @param {Usage} other @returns {Usage} */
export function addUsage(one, other) {
  if (!tokensOf(one) || !tokensOf(other)) return tokensOf(one) ? one : other;
  return {
    input_tokens: one.input_tokens + other.input_tokens,
    cached_tokens: one.cached_tokens + other.cached_tokens,
    output_tokens: one.output_tokens + other.output_tokens,
    cost_usd: one.cost_usd === undefined || other.cost_usd === undefined ? undefined : one.cost_usd + other.cost_usd,
    estimated: one.estimated || other.estimated,
  };
}

/** @param {Usage} usage @returns {string} */
export function spending(usage) {
  const tokens = `${usage.estimated ? "about " : ""}${count(tokensOf(usage), "token")}`;
  return usage.cost_usd === undefined ? tokens : `${tokens} · ${dollars(usage.cost_usd)}`;
}
