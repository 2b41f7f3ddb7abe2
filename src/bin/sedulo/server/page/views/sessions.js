// The Sessions view, which starts a goal or a chat and lists the sessions by their last use.

import { list, post, remove } from "../lib/api.js";
import { startFollowed } from "../lib/following.js";
import { count, folderName, titleOf } from "../lib/format.js";
import { useLoad } from "../lib/loading.js";
import { useDraft } from "../lib/store.js";
import { h } from "../lib/view.js";
import { Composer } from "../parts/composer.js";
import { badge, empty, heading, sessionLink, time, useList } from "../parts/controls.js";
import { Field } from "../parts/forms.js";
import { GoalForm } from "../parts/goal-form.js";

const POLL = 5000;

/** @param {Place} place */
export function Sessions(place) {
  const path = `${place.api}/sessions?order=updated`;
  const sessions = useList(path, (wanted) => /** @type {Promise<Page<SessionInfo>>} */ (list(path, wanted)), { every: POLL });
  /** @param {SessionInfo} info */
  const row = (info) =>
    h("a", { key: info.id, class: "card session row", href: sessionLink(place.home, info.id) },
      h("div", "grow",
        h("strong", "clipped", titleOf(info)),
        h("p", "muted", `${folderName(info.workspace)} · ${count(info.turns, "turn")} · `, time(info.updated))),
      info.read_only && badge("read-only"),
      info.running && info.goal !== "active" && badge("running"),
      badge(info.goal ?? "chat"));
  return [
    heading("Sessions", "A goal runs turn after turn, until its checks pass and the judge agrees."),
    h(Start, place),
    sessions(row, empty("No sessions yet", "Start a goal or a chat above.")),
  ];
}

/** @param {Place} place */
function Start({ api, home }) {
  const draft = useDraft(`${api}/start`);
  const isChat = draft.values.mode === "chat";
  /** @type {Loaded<Page<SessionInfo>>} */
  const { data: recent } = useLoad(`${api} workspaces`, () => list(`${api}/sessions?order=updated`, 100));

  /** Opens a session and gives it its first work. If that is refused, the session goes too. @param {string} route */
  const begin = (route) => async (/** @type {object} */ work) => {
    /** @type {SessionInfo} */
    const { id } = await post(`${api}/sessions`, { workspace: draft.values.workspace?.trim() || null });
    try {
      await startFollowed(`${api}/sessions/${id}`, () => post(`${api}/sessions/${id}/${route}`, work));
    } catch (error) {
      await remove(`${api}/sessions/${id}`).catch(() => {});
      throw error;
    }
    location.hash = sessionLink(home, id);
  };
  /** A profile's own workspaces go by their names. @param {string} path */
  const shortest = (path) => (path.split("/").at(-2) === home.slice("#/".length) ? folderName(path) : path);
  const known = new Set(recent?.items.filter((info) => !info.read_only).map((info) => shortest(info.workspace)));
  const workspace = [
    h(Field, { draft, name: "workspace", label: "Workspace", hint: "A new name makes a new folder.", attributes: { placeholder: "default", list: "workspaces" } }),
    h("datalist", { id: "workspaces" }, [...known].map((value) => h("option", { value }))),
  ];
  /** @param {string} mode @param {string} label */
  const choice = (mode, label) => h("button", { "aria-pressed": isChat === (mode === "chat"), onClick: () => draft.set({ mode }) }, label);
  return h("div", "card start",
    h("div", "tabs", choice("goal", "New goal"), choice("chat", "New chat")),
    isChat
      ? [h(Composer, { name: `${api}/chat`, send: begin("messages") }), h("div", "fields", workspace)]
      : h(GoalForm, { name: `${api}/goal`, start: begin("goal") }, workspace));
}
