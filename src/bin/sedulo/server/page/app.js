// The page's entry point. It shows the view that the address names, in the form `#/PROFILE/VIEW/…`.

import { announcement, failure, notice } from "./lib/actions.js";
import { isOffline, list, token } from "./lib/api.js";
import { keepFocus, restorePosition } from "./lib/focus.js";
import { useLoad } from "./lib/loading.js";
import { Store, useStore } from "./lib/store.js";
import { h, render, useLayoutEffect } from "./lib/view.js";
import { Approvals, useApprovals } from "./parts/approvals.js";
import { heading, problem, whenLoaded } from "./parts/controls.js";
import { Links, Sidebar } from "./parts/navigation.js";
import { Learned, Proposals } from "./views/learned.js";
import { Memory } from "./views/memory.js";
import { Search } from "./views/search.js";
import { Session, sessionTitle } from "./views/session.js";
import { Sessions } from "./views/sessions.js";
import { SignIn } from "./views/sign-in.js";
import { Skills } from "./views/skills.js";
import { UsageView } from "./views/usage.js";

/** @type {Record<string, (place: Place) => Child>} */
const VIEWS = { Sessions, Search, Proposals, Learned, Memory, Skills, Usage: UsageView };

const address = new Store(location.hash);
addEventListener("hashchange", () => address.set(location.hash));

function App() {
  return [useStore(token) ? h(SignedIn, {}) : h(SignIn, {}), h(Notices, {})];
}

function SignedIn() {
  const [, wanted, view = "sessions", ...parts] = useStore(address).split("/");
  /** @type {Loaded<Page<{name: string}>>} */
  const loaded = useLoad("profiles", () => list("v1/profiles"));
  if (!loaded.data) return h("main", "", whenLoaded(loaded, () => null));

  const profiles = loaded.data.items.map(({ name }) => name);
  const profile = wanted || (profiles.includes("default") ? "default" : profiles[0]);
  if (profiles.includes(profile)) return h(Profile, { profiles, profile, view: view || "sessions", parts });
  document.title = "Not found · sedulo";
  return h("div", "shell",
    h(Sidebar, { profiles, profile, view: "sessions" }),
    h("main", { tabIndex: -1 }, heading("There is no such profile", `This token reaches no profile named “${profile}”. Choose another.`)));
}

/** @param {{profiles: string[], profile: string, view: string, parts: string[]}} props */
function Profile({ profiles, profile, view, parts }) {
  const place = { api: `v1/profiles/${profile}`, home: `#/${profile}`, parts };
  const calls = useApprovals(place.api);
  const titles = Object.keys(VIEWS);
  const title = titles.find((title) => title.toLowerCase() === view);
  const isSession = view === "sessions" && Boolean(parts[0]);
  const ownTitle = useStore(sessionTitle);

  const waiting = calls.length ? `(${calls.length}) Approval needed · ` : "";
  document.title = `${waiting}${(isSession && ownTitle) || title || "Not found"} · sedulo`;
  useLayoutEffect(restorePosition, [address.value]);
  useLayoutEffect(() => {
    // The arrow keys change the profile, so its list keeps the focus.
    if (!(document.activeElement instanceof HTMLSelectElement)) document.querySelector("main")?.focus({ preventScroll: true });
  }, [profile, view, isSession && parts[0]]);

  const content = isSession
    ? h(Session, { key: `${profile}/${parts[0]}`, ...place, isAsking: calls.some((call) => call.session === parts[0]) })
    : title ? h(VIEWS[title], { key: profile, ...place }) : heading("There is no such page", "Choose a view from the list.");
  return h("div", "shell",
    h(Sidebar, { profiles, profile, view }, h(Links, { place, titles, view })),
    h("div", "column",
      calls.length > 0 && h(Approvals, { place, calls }),
      h("main", { class: isSession ? "full" : undefined, tabIndex: -1 }, content)));
}

function Notices() {
  const [failed, said] = [useStore(failure), useStore(notice)];
  return h("div", { class: "notices", role: "status" },
    useStore(isOffline) && h("p", "problem", "The server cannot be reached. The page keeps trying."),
    failed && !failed.form && h("div", "row", problem(failed.error), h("button", { onClick: () => failure.set(null) }, "Dismiss")),
    said && h("p", "", said),
    h("span", "unseen", useStore(announcement)));
}

// A key that is held down would press whichever button gets the focus next.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.target instanceof HTMLButtonElement && event.preventDefault());
keepFocus();
render(h(App, {}), document.body);
