// Sends requests to the server's API, and words its refusals for someone who has only the page.

import { sentence, withoutCommands } from "./format.js";
import { Store } from "./store.js";

/** The token is kept only until the tab is closed. */
export const token = new Store(sessionStorage.getItem("token"));
token.listen(() => token.value && sessionStorage.setItem("token", token.value));

/** Whether the latest request got no answer from the server. */
export const isOffline = new Store(false);

const READ_TIMEOUT = 30_000;

export class Refusal extends Error {
  /** @param {number} status The HTTP status, or 0 if there was no answer. @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** The refusal to read a session whose stored records are damaged. */
export class Damage extends Refusal {}

/**
 * Forgets the token, the drafts and the address, whose profile the next token may not reach. Loading the page again drops
 * whatever was fetched.
 * @param {string} [reason]
 */
export function signOut(reason) {
  sessionStorage.clear();
  if (reason) sessionStorage.setItem("signed out", reason);
  history.replaceState(null, "", location.pathname);
  location.reload();
}

/** @param {string} detail @returns {string} */
function advice(detail) {
  if (detail.startsWith("the workspace is not under")) return "This server does not work in that folder. Give a workspace's name instead.";
  if (detail.startsWith("this profile has no session")) return "There is no such session. It may have been deleted.";
  return sentence(withoutCommands(detail));
}

/** @param {string} path @param {RequestInit} options @param {string | null} [bearer] @returns {Promise<Response>} */
export async function request(path, options, bearer = token.value) {
  const headers = { authorization: `Bearer ${bearer}`, "content-type": "application/json" };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    if (error.name !== "AbortError") isOffline.set(true);
    throw new Refusal(0, "The server cannot be reached. Try again when it is back.");
  });
  isOffline.set(false);
  if (response.ok) return response;
  if (response.status === 401) {
    const reason = "That token is wrong or revoked.";
    if (bearer === token.value) signOut(reason);
    throw new Refusal(401, reason);
  }
  const problem = await response.json().catch(() => null);
  const detail = problem?.detail ?? `the server answered ${response.status}`;
  const Kind = /record \d+ of session \S+ is (damaged|missing)/.test(detail) ? Damage : Refusal;
  throw new Kind(response.status, advice(detail));
}

/** @template T @param {string} path @returns {Promise<T>} */
export async function get(path) {
  return (await request(path, { signal: AbortSignal.timeout(READ_TIMEOUT) })).json();
}

/** Like `get`, but gives null for a 404. @template T @param {string} path @returns {Promise<T | null>} */
export function getIfThere(path) {
  return get(path).catch((error) => (error instanceof Refusal && error.status === 404 ? null : Promise.reject(error)));
}

/** Fetches the first `count` items of a list. @template T @param {string} path @param {number} count @returns {Promise<Page<T>>} */
export async function list(path, count = 10_000) {
  /** @type {Page<T>} */
  const all = { items: [], next: null };
  do {
    const query = new URLSearchParams({ limit: String(count - all.items.length), ...(all.next && { after: all.next }) });
    /** @type {Page<T>} */
    const page = await get(`${path}${path.includes("?") ? "&" : "?"}${query}`);
    all.items.push(...page.items);
    all.next = page.next;
  } while (all.next && all.items.length < count);
  return all;
}

/** @template T @param {string} path @param {object} body @returns {Promise<T>} */
export async function post(path, body = {}) {
  const response = await request(path, { method: "POST", body: JSON.stringify(body) });
  return JSON.parse((await response.text()) || "null");
}

/** @param {string} path @returns {Promise<void>} */
export async function remove(path) {
  await request(path, { method: "DELETE" });
}
