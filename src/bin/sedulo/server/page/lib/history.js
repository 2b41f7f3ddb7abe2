// Adds up a session's events into what the page shows of it. It draws nothing.

import { addUsage, count, figure, NO_USAGE, sentence, whyItEnded, withoutCommands } from "./format.js";

const WAITS = { judge: "Waiting", process: "Waiting for a background process", outage: "Waiting for the model" };

/** @type {Record<string, string | undefined>} */
const ENDINGS = {
  cancelled: "The turn was stopped.",
  interrupted: "The server stopped during this turn.",
  cut_off: "The reply reached the model's limit on length.",
  iteration_limit: "The turn reached its limit on model calls.",
  token_budget: "The budget ran out during this turn.",
  invalid_calls: "The model kept making calls that could not be understood.",
  repeated_calls: "The model kept making the same call.",
  gave_up: "The agent gave up.",
};

export class SessionHistory {
  /** @type {Block[]} */
  blocks = [];
  /** The text of the reply that is being written. */
  draft = "";
  /** Whether that reply may have begun while no stream was open. Pieces of text are sent only once. */
  mayLackStart = false;
  /** For each state that a rewind has saved, oldest first, the turn after which it did. @type {number[]} */
  saves = [];
  /** Messages that are stored, and that the model has not been given yet. @type {{text: string, steers?: boolean}[]} */
  queued = [];
  /** @type {Todo[]} */
  plan = [];
  usage = NO_USAGE;
  isInTurn = false;
  /** Why the model is being asked again, or why the goal waits. */
  delay = "";
  /** Changes whenever the session's title, goal or files may have. */
  revision = 0;
  goal = SessionHistory.#newGoal();

  static #newGoal() {
    return {
      /** The turns of the runs before the latest. */
      earlierTurns: 0,
      endedTurns: 0,
      /** Whether each check passed when it last ran. @type {Map<string, boolean>} */
      checks: new Map(),
      /** @type {string[]} */
      findings: [],
      /** @type {Score[]} */
      scores: [],
    };
  }

  /** Notes that pieces of text may be missed from now until the next event. */
  interrupt() {
    [this.draft, this.mayLackStart] = ["", this.isInTurn];
  }

  /** @param {SessionEvent} event */
  add(event) {
    if (/^(goal|turn|criterion|rewind|baseline_score)/.test(event.type)) this.revision += 1;
    if (["replied", "retrying", "turn_finished"].includes(event.type)) [this.draft, this.mayLackStart] = ["", false];
    if (event.type === "tool_finished") this.mayLackStart = false;
    if (["text", "replied", "turn_started", "turn_finished", "goal_finished", "goal_cleared"].includes(event.type)) this.delay = "";
    this.#addToConversation(event);
    this.#addToGoal(event);
  }

  /** @param {SessionEvent} event */
  #addToConversation(event) {
    switch (event.type) {
      case "turn_started":
        this.isInTurn = true;
        return this.#begin(event.turn);
      case "message_queued":
        return this.queued.push(event);
      case "user_message": {
        if (event.author !== "user") return this.#push({ kind: "prompt", text: event.text });
        const delivered = this.queued.find(({ text }) => text === event.text);
        this.queued = this.queued.filter((message) => message !== delivered);
        return this.#push({ kind: "user", text: event.text, images: (event.images ?? []).map((image) => image.name) });
      }
      case "text":
        return (this.draft += event.text);
      case "replied":
        this.usage = addUsage(this.usage, event.usage);
        if (event.text.trim()) this.#push({ kind: "reply", text: event.text });
        return event.calls.forEach((call) => this.#push({ kind: "call", call }));
      case "tool_finished":
        return this.#answer(event);
      case "plan":
        return (this.plan = event.todos);
      case "retrying":
        return (this.delay = `Asking the model again. ${sentence(withoutCommands(event.reason))}`);
      case "turn_finished":
        this.isInTurn = false;
        this.queued = this.queued.filter((message) => !message.steers);
        this.#last().isOpen = false;
        this.#last().version += 1;
        if (event.ending === "answered") return;
        return this.#note(event.ending, event.error ? sentence(withoutCommands(event.error.message)) : (ENDINGS[event.ending] ?? ""));
      case "compacted":
        return this.#note("compacted", "The model now sees less of the earlier conversation.");
      case "compaction_failed":
        return this.#note("warning", sentence(withoutCommands(event.reason)));
      case "rewind_finished":
        while (this.saves.length < event.saves) this.saves.push(this.blocks.findLast(({ turn }) => turn !== null)?.turn ?? 0);
        return event.error ? this.#note("error", sentence(event.error)) : this.#note("rewound", "The workspace's files were put back.");
      case "review_finished":
        return this.#note("reviewed", sentence(event.summary));
      case "warning":
      case "error":
        return this.#note(event.type, sentence(withoutCommands(event.message)));
    }
  }

  /** @param {SessionEvent} event */
  #addToGoal(event) {
    switch (event.type) {
      case "goal_started":
        if (event.resumed) this.goal.earlierTurns = this.goal.endedTurns;
        else this.goal = SessionHistory.#newGoal();
        if (!this.isInTurn) this.#begin(null);
        if (!event.resumed) return this.#note("goal started", event.text, "busy");
        return this.#note("goal resumed", `It may take ${count(event.max_turns, "more turn")}.`, "busy");
      case "criterion_added":
        return this.#note("criterion added", event.text);
      case "baseline_check":
      case "check":
        this.goal.checks.set(event.check, event.passed);
        return this.#push({ kind: "check", result: event, isBaseline: event.type === "baseline_check" });
      case "finding":
        return this.#note("audit", sentence(withoutCommands(event.detail)), "bad");
      case "baseline_score":
        return this.#note("score", `The score to beat is ${figure(event.score)}.`);
      case "score":
        this.goal.scores.push(event);
        return this.#note(event.kept ? "kept" : "taken back", event.score === null ? "The turn has no score." : `The score is ${figure(event.score)}.`);
      case "verdict": {
        this.usage = addUsage(this.usage, event.usage);
        const findings = this.#last().lines.flatMap((line) => (line.kind === "note" && line.label === "audit" ? [line.text] : []));
        this.goal.findings = findings;
        return this.#note(event.verdict, sentence(event.reason));
      }
      case "judge_failed":
        return this.#note("warning", `The judge gave no verdict. ${sentence(withoutCommands(event.reason))}`);
      case "goal_waiting":
        this.delay = `${WAITS[event.cause]}, until ${new Date(event.until).toLocaleTimeString()} at the latest.`;
        // The turn's ending has just given the reason for an outage.
        return event.cause === "outage" || this.#note("waiting", `${this.delay} ${sentence(withoutCommands(event.reason))}`);
      case "goal_finished":
        this.goal.endedTurns = event.total_turns;
        return event.status === "done" || this.#note(event.status, whyItEnded(event));
      case "goal_cleared":
        return this.#note("goal cleared", "");
    }
  }

  /** @param {ToolResult} result */
  #answer(result) {
    const block = this.#last();
    const line = block.lines.find((line) => line.kind === "call" && !line.result && line.call.id === result.call_id);
    if (line?.kind === "call") line.result = result;
    block.version += 1;
  }

  /** @param {number | null} turn @returns {Block} */
  #begin(turn) {
    const block = { turn, lines: [], isOpen: turn !== null, version: 0 };
    this.blocks.push(block);
    return block;
  }

  /** @returns {Block} */
  #last() {
    return this.blocks.at(-1) ?? this.#begin(null);
  }

  /** @param {Line} line */
  #push(line) {
    this.#last().lines.push(line);
    this.#last().version += 1;
  }

  /** @param {string} label @param {string} text @param {Tone} [tone] */
  #note(label, text, tone) {
    this.#push({ kind: "note", label, text, tone });
  }
}
