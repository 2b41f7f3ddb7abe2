// The view of one session, which shows its goal and follows its transcript as it is written.

import { follow, getIfThere, post } from "./api.js";
import { badge, button, code, dollars, empty, failure, field, fill, form, h, live } from "./dom.js";
import { approvals, budget, goalForm } from "./sessions.js";

/** @param {Place} place @returns {Child[]} */
export function session({ base, parts: [id, cited], signal }) {
  const path = `${base}/sessions/${encodeURIComponent(id)}`;
  const transcript = new Transcript(cited?.split("-").map(Number) ?? []);
  const state = h("div", "", h("p", "loading", "Loading…"));
  /** @param {SessionEvent[]} events */
  const onEvents = (events) => {
    events.forEach((event) => transcript.add(event));
    if (events.some(({ type }) => /^(goal|turn_started|criterion|approval)/.test(type))) dispatchEvent(new Event("changed"));
  };
  follow(`${path}/events`, signal, onEvents, (error) => {
    fill(state, error ? failure(error) : null);
    transcript.element.hidden &&= Boolean(error);
    forms.hidden = transcript.element.hidden;
  });

  const message = h("textarea", { required: true, rows: 2 });
  const send = () => post(`${path}/messages`, { text: message.value }).then(() => (message.value = ""));
  const forms = h("div", { hidden: true },
    h("div", "card", form("Send", send, field("Message", message, "wide"))),
    h("details", "card", h("summary", "", "Start a goal in this session"), goalForm(base, id)));
  const goal = async () => {
    /** @type {GoalState | null} */
    const found = await getIfThere(`${path}/goal`);
    return found ? [found] : [];
  };
  return [
    h("h1", "", "Session ", h("span", "muted", id)),
    live(signal, goal, (found) => goalCard(path, found), null),
    transcript.element,
    state,
    approvals(base, signal, id),
    forms,
  ];
}

/** @param {string} path @param {GoalState} state @returns {HTMLElement} */
function goalCard(path, state) {
  const status = state.outcome?.status ?? "active";
  return h("div", "card goal",
    h("div", "line",
      h("strong", "grow prose", state.goal.text),
      badge(status),
      status === "active" && button("Pause", () => post(`${path}/goal/pause`)),
      !["active", "done"].includes(status) && button("Resume", () => post(`${path}/goal/resume`), "primary")),
    budget(state),
    ...state.goal.checks.map((check) => h("p", "muted", "Check: ", h("code", "", check))),
    ...state.goal.criteria.map((criterion) => h("p", "muted", `Done when: ${criterion}`)),
    state.outcome && h("p", "prose", state.outcome.reason),
    ...(state.outcome?.findings ?? []).map((finding) => h("p", "prose", `Audit: ${finding.detail}`)),
    ...(state.outcome?.files ?? []).slice(0, 20).map((file) => h("p", "muted", `${file.change} `, h("code", "", file.path))));
}

class Transcript {
  /** @param {number[]} cited the first and last turn to mark */
  constructor(cited) {
    this.cited = cited;
    this.none = empty("Nothing has been said yet", "Send a message or start a goal below.");
    this.element = h("div", { className: "transcript", hidden: true }, this.none);
    /** @type {HTMLElement} The element that the next line is added to. */
    this.turn = this.element;
    /** The text of the reply that is being written. */
    this.draft = h("p", "said prose");
    /** @type {Map<string, HTMLElement>} The elements of the calls that have no result yet, by call id. */
    this.calls = new Map();
  }

  /** @param {SessionEvent} event */
  add(event) {
    this.none.remove();
    if (event.type === "text") {
      this.draft.append(event.text);
      return this.turn.append(this.draft);
    } else if (["replied", "retrying", "turn_finished"].includes(event.type)) {
      fill(this.draft);
      this.draft.remove();
    }
    if (event.type === "turn_started") this.openTurn(event.turn);
    else if (event.type === "goal_started") this.turn = this.element;
    this.turn.append(...this.lines(event).flatMap((line) => (line ? [line] : [])));
  }

  /** @param {number} number */
  openTurn(number) {
    const [first, last] = this.cited;
    this.turn = h("section", `card turn ${number >= first && number <= last ? "cited" : ""}`, h("h2", "", `Turn ${number}`));
    this.element.append(this.turn);
    if (number === first) this.turn.scrollIntoView();
  }

  /** @param {SessionEvent} event @returns {Child[]} */
  lines(event) {
    /** @param {HTMLElement} label @param {string} text */
    const note = (label, text) => [h("p", "note prose", label, ` ${text}`)];
    switch (event.type) {
      case "user_message":
        return [
          event.author === "user" ? h("p", "said user prose", event.text) : h("details", "", h("summary", "muted", "What sedulo told the agent"), code(event.text)),
          ...(event.images ?? []).map((image) => h("p", "muted", `Image: ${image.name}`)),
        ];
      case "replied":
        return [event.text && h("p", "said prose", event.text), ...event.calls.map((call) => this.openCall(call))];
      case "tool_finished":
        if (event.failed) this.calls.get(event.call_id)?.firstElementChild?.prepend(badge("failed"), " ");
        this.calls.get(event.call_id)?.append(code(event.text));
        this.calls.delete(event.call_id);
        return [];
      case "baseline_check":
      case "check": {
        const when = event.type === "baseline_check" ? " before the work: " : event.hidden ? " hidden from the agent: " : " ";
        return [h("details", "", h("summary", "", badge(event.passed ? "passed" : "failed"), when, h("code", "", event.check)), code(event.output))];
      }
      case "finding":
        return note(badge("audit", "bad"), event.detail);
      case "verdict":
        return note(badge(event.verdict), event.reason);
      case "goal_started":
        return note(badge(event.resumed ? "goal resumed" : "goal started"), event.text);
      case "goal_finished":
        return [
          ...(event.status === "done" ? [] : note(badge(event.status), event.reason)),
          event.cost_usd !== undefined && h("p", "muted", `This run of the goal cost ${dollars(event.cost_usd)}.`),
        ];
      case "goal_cleared":
      case "compacted":
        return note(badge(event.type), "");
      case "message_queued":
      case "criterion_added":
        return note(badge(event.type), event.text);
      case "goal_waiting": {
        const subject = { judge: "", process: " for a background process", outage: " for the model" }[event.cause] ?? "";
        return note(badge(event.type, "odd"), `Waiting${subject} until ${new Date(event.until).toLocaleString()}: ${event.reason}`);
      }
      case "retrying":
      case "judge_failed":
      case "compaction_failed":
        return note(badge(event.type, "odd"), event.reason);
      case "warning":
      case "error":
        return note(badge(event.type, "bad"), event.message);
      case "turn_finished":
        return event.ending === "answered" ? [] : note(badge(event.ending), event.error?.message ?? "");
      case "review_finished":
        return note(badge("reviewed"), event.summary);
      default:
        return [];
    }
  }

  /** @param {{id: string, name: string, arguments: string}} call @returns {HTMLElement} */
  openCall(call) {
    const element = h("details", "", h("summary", "clipped", h("code", "", h("b", "", call.name), ` ${call.arguments.slice(0, 200)}`)), code(call.arguments));
    this.calls.set(call.id, element);
    return element;
  }
}
