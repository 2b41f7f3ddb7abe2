// The elements that all views are built from. A string always becomes a text node, and never markup.

/**
 * Creates an element. A string in place of `properties` is the element's class.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @param {unknown} error @returns {string} */
const cause = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} text @param {string} tone */
export function notify(text, tone = "good") {
  const notice = h("p", `notice ${tone}`, text);
  document.getElementById("notices")?.replaceChildren(notice);
  setTimeout(() => notice.remove(), tone === "good" ? 4000 : 15_000);
}

/** Runs a control's action unless it is running already, shows any error, and then makes the views reload. @param {HTMLElement} control @param {() => Promise<unknown>} action */
async function act(control, action) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  await action().catch((error) => notify(cause(error), "bad"));
  control.ariaDisabled = null;
  dispatchEvent(new Event("changed"));
}

/** @param {string} label @param {() => Promise<unknown>} action @param {string} className @returns {HTMLButtonElement} */
export function button(label, action, className = "") {
  /** @type {HTMLButtonElement} */
  const element = h("button", { type: "button", className, onclick: () => act(element, action) }, label);
  return element;
}

/** @param {string} label @param {() => Promise<unknown>} action @param {Child[]} fields @returns {HTMLFormElement} */
export function form(label, action, ...fields) {
  const submit = h("button", "primary", label);
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    act(submit, action);
  };
  return h("form", { onsubmit }, ...fields, submit);
}

/** @param {string} label @param {HTMLElement} control @param {string} className @returns {HTMLElement} */
export const field = (label, control, className = "") => h("label", className, h("span", "", label), control);

/** @type {Record<string, string>} */
const TONES = {
  done: "good", passed: "good", active: "busy", wait: "busy", fork: "busy", continue: "odd", paused: "odd", stale: "odd",
  out_of_budget: "odd", stalled: "odd", blocked: "bad", failed: "bad", quarantined: "bad",
};

/** @param {string} word @param {string} tone @returns {HTMLElement} */
export const badge = (word, tone = TONES[word] ?? "") => h("span", `badge ${tone}`, word.replaceAll("_", " "));

/** @param {string} title @param {string} advice @returns {HTMLElement} */
export const empty = (title, advice) => h("div", "empty", h("strong", "", title), h("p", "", advice));

/** @param {unknown} error @returns {HTMLElement} */
export const failure = (error) =>
  h("div", { className: "failure", role: "alert" }, h("p", "", h("strong", "", "Could not load this. "), cause(error)), button("Try again", async () => {}));

/** @param {string} title @param {string} about @returns {HTMLElement} */
export const heading = (title, about) => h("div", "heading", h("h1", "", title), h("p", "muted", about));

/** @param {string} at @returns {HTMLElement} */
export const time = (at) => h("time", { dateTime: at }, new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }));

/** @param {number} number @param {string} noun @returns {string} */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} label @param {number} value @param {number} max @returns {HTMLElement} */
export const gauge = (label, value, max) => h("label", "gauge", h("span", "muted", label), h("progress", { max, value }));

/** @param {string} text @returns {HTMLElement} */
export function diff(text) {
  /** @param {string} line @returns {string} */
  const kind = (line) => (/^(\+\+\+ [b/]|--- [a/]|@@)/.test(line) ? "muted" : { "+": "added", "-": "removed" }[line[0]] ?? "");
  const lines = text.trimEnd().split("\n");
  const shown = lines.slice(0, 2000).map((line) => h("span", kind(line), `${line}\n`));
  return h("pre", { className: "diff", tabIndex: 0 }, ...shown, lines.length > shown.length && h("span", "muted", `… and ${lines.length - shown.length} more lines`));
}

/** @param {string} text @returns {HTMLElement} */
export const code = (text) => h("pre", { tabIndex: 0 }, text);

/** Creates a folded section whose content is fetched when the user opens it. @param {string} label @param {() => Promise<Child>} load @returns {HTMLElement} */
export function folded(label, load) {
  const body = h("div", "", h("p", "muted", "Loading…"));
  return h("details", { ontoggle: () => load().catch(failure).then((content) => fill(body, content)) }, h("summary", "", label), body);
}

/**
 * Creates a list that reloads every three seconds and after each action. Rows that have not changed stay in place,
 * so they keep their focus and stay unfolded.
 * @template T
 * @param {AbortSignal} signal @param {() => Promise<T[]>} load @param {(item: T) => HTMLElement} row @param {Child} none
 * @returns {HTMLElement}
 */
export function live(signal, load, row, none) {
  const rows = h("div", { className: "rows", ariaBusy: "true" }, h("p", "loading", "Loading…"));
  const trouble = h("div", "");
  /** @type {Map<string, HTMLElement>} */
  let shown = new Map();
  let [running, again] = [false, false];
  const refresh = async () => {
    again = running;
    if (running) return;
    running = true;
    try {
      const keyed = (await load()).map((item) => ({ key: JSON.stringify(item), item }));
      shown = new Map(keyed.map(({ key, item }) => [key, shown.get(key) ?? row(item)]));
      arrange(rows, shown.size ? [...shown.values()] : none instanceof Element ? [none] : []);
      fill(trouble);
    } catch (error) {
      if (rows.ariaBusy) fill(rows);
      if (!trouble.textContent?.includes(cause(error))) fill(trouble, failure(error));
    }
    [rows.ariaBusy, running] = [null, false];
    if (again && !signal.aborted) refresh();
  };
  const timer = setInterval(() => document.hidden || refresh(), 3000);
  signal.addEventListener("abort", () => clearInterval(timer));
  addEventListener("changed", refresh, { signal });
  refresh();
  return h("section", "", trouble, rows);
}

/** Makes `wanted` the children of `parent`. If the focused row is removed, the row in its place gets the focus. @param {HTMLElement} parent @param {Element[]} wanted */
function arrange(parent, wanted) {
  const focused = [...parent.children].findIndex((child) => child.contains(document.activeElement));
  [...parent.children].filter((child) => !wanted.includes(child)).forEach((child) => child.remove());
  wanted.forEach((child, index) => parent.children[index] === child || parent.insertBefore(child, parent.children[index] ?? null));
  if (focused >= 0 && !parent.contains(document.activeElement)) {
    const next = wanted[Math.min(focused, wanted.length - 1)];
    if (next instanceof HTMLElement) Object.assign(next, { tabIndex: -1 }).focus({ preventScroll: true });
  }
}

/**
 * Creates a `live` list that shows 25 rows at first, with a button that shows more.
 * @template T
 * @param {AbortSignal} signal @param {(count: number) => Promise<Page<T>>} load @param {(item: T) => HTMLElement} row @param {Child} none
 * @returns {HTMLElement}
 */
export function growing(signal, load, row, none) {
  let wanted = 25;
  const more = Object.assign(button("Show more", async () => (wanted += 50)), { hidden: true });
  const items = async () => {
    const page = await load(wanted);
    more.hidden = !page.next;
    return page.items;
  };
  return h("div", "", live(signal, items, row, none), more);
}

/** Formats a cost with enough digits that a small one does not read as zero. @param {number} cost @returns {string} */
export const dollars = (cost) => `$${cost.toFixed(cost >= 1 ? 2 : cost >= 0.001 ? 4 : 6)}`;
