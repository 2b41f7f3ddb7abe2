// The page's entry point. It signs the user in, draws the navigation, and shows the view that the address names.

import { list, token } from "./api.js";
import { button, empty, failure, field, fill, form, h, heading } from "./dom.js";
import { learned, proposals } from "./learned.js";
import { memory } from "./memory.js";
import { session } from "./session.js";
import { sessions } from "./sessions.js";
import { skills } from "./skills.js";
import { usage } from "./usage.js";

/** @type {Map<string, (place: Place) => Child[]>} */
const VIEWS = new Map([
  ["Sessions", (/** @type {Place} */ place) => (place.parts[0] ? session(place) : sessions(place))],
  ["Learned", learned],
  ["Proposals", proposals],
  ["Skills", skills],
  ["Memory", memory],
  ["Usage", usage],
]);

const [header, main] = ["header", "main"].map((tag) => /** @type {HTMLElement} */ (document.querySelector(tag)));
const brand = () => h("span", "brand", h("img", { src: "page/icon.svg", alt: "" }), "sedulo");
let leaving = new AbortController();

/** Stops the current view's requests and timers, and returns the signal for the next view. @returns {AbortSignal} */
function leave() {
  leaving.abort();
  leaving = new AbortController();
  return leaving.signal;
}

/** @param {string} [complaint] */
function signIn(complaint) {
  leave();
  token.set(null);
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "current-password" });
  const enter = async () => {
    token.set(input.value.trim());
    await show();
  };
  fill(header, brand());
  fill(main, h("div", "card narrow",
    heading("Sign in", "The owner's token is in the file that sedulo serve named when it started. A profile's token works too."),
    complaint && h("p", { className: "failure", role: "alert" }, complaint),
    form("Sign in", enter, field("Token", input, "wide"))));
  input.focus();
}

async function show() {
  if (!token.get()) return signIn();
  const signal = leave();
  if (!header.querySelector("nav")) fill(main, h("p", "loading", "Loading…"));
  try {
    /** @type {Page<{name: string}>} */
    const { items } = await list("v1/profiles");
    if (!signal.aborted) showView(items.map(({ name }) => name), signal);
  } catch (error) {
    if (signal.aborted) return;
    fill(main, failure(error));
    addEventListener("changed", show, { signal });
  }
}

/** Shows the view that the address names, in the form `#/PROFILE/VIEW/…`. @param {string[]} profiles @param {AbortSignal} signal */
function showView(profiles, signal) {
  const [, wanted, view = "sessions", ...parts] = location.hash.split("/");
  const profile = [wanted, "default", ...profiles].find((name) => profiles.includes(name));
  const title = [...VIEWS.keys()].find((name) => name.toLowerCase() === view) ?? "";
  const links = [...VIEWS.keys()].map((name) =>
    h("a", { href: `#/${profile}/${name.toLowerCase()}`, ariaCurrent: name === title ? "page" : null }, name));
  const picker = h("select", { ariaLabel: "Profile" }, ...profiles.map((name) => h("option", { selected: name === profile }, name)));
  picker.onchange = () => (location.hash = `#/${picker.value}/${view}`);
  const wasPicking = document.activeElement?.ariaLabel === "Profile";
  fill(header, brand(), h("nav", { ariaLabel: "Views" }, ...links), h("div", "line", picker, button("Sign out", async () => signIn())));
  document.title = `${title || "Not found"} · sedulo`;
  const place = { base: `v1/profiles/${profile}`, parts, signal };
  fill(main, ...(VIEWS.get(title)?.(place) ?? [empty("There is no such page", "Choose a view above.")]));
  (wasPicking ? picker : main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", show);
addEventListener("unauthorized", () => token.get() && signIn("That token is wrong or revoked."));
show();
