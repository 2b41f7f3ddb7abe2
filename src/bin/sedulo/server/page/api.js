// Sends requests to the server's API. The token is kept only until the browser tab is closed.

export const token = {
  /** @returns {string | null} */
  get: () => sessionStorage.getItem("token"),
  /** @param {string | null} value */
  set: (value) => (value ? sessionStorage.setItem("token", value) : sessionStorage.removeItem("token")),
};

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} options @returns {Promise<Response>} */
async function request(path, options) {
  const headers = { authorization: `Bearer ${token.get()}`, "content-type": "application/json" };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Refusal(0, "The server cannot be reached. Check that it is running.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  const refusal = new Refusal(response.status, problem.detail);
  if (refusal.status === 401) dispatchEvent(new Event("unauthorized"));
  throw refusal;
}

/** @template T @param {string} path @returns {Promise<T>} */
export async function get(path) {
  return (await request(path, { signal: AbortSignal.timeout(30_000) })).json();
}

/** Like `get`, but gives null for a 404. @template T @param {string} path @returns {Promise<T | null>} */
export function getIfThere(path) {
  return get(path).catch((error) => (error instanceof Refusal && error.status === 404 ? null : Promise.reject(error)));
}

/** Fetches the first `count` items of a list, page by page. @template T @param {string} path @param {number} count @returns {Promise<Page<T>>} */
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

/**
 * Follows an event stream until `signal` fires. Whenever the stream breaks, this reconnects after its last event.
 * It uses `fetch`, because `EventSource` cannot send a token.
 * @param {string} path @param {AbortSignal} signal
 * @param {(events: SessionEvent[]) => void} onEvents @param {(error: unknown) => void} onState
 */
export async function follow(path, signal, onEvents, onState) {
  let cursor = "";
  while (!signal.aborted) {
    try {
      const { body } = await request(cursor ? `${path}?after=${cursor}` : path, { signal });
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      onState(null);
      for (let rest = "", read = await reader?.read(); read && !read.done; read = await reader?.read()) {
        const lines = (rest + read.value).split("\n");
        rest = lines.pop() ?? "";
        /** @type {SessionEvent[]} */
        const events = lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
        cursor = events.findLast((event) => event.cursor)?.cursor ?? cursor;
        onEvents(events);
      }
    } catch (error) {
      if (!signal.aborted) onState(error);
    }
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
