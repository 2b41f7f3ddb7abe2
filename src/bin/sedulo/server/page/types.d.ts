// What the page draws with, and the parts of the API's answers that it reads.

interface VNode { type: unknown; key: unknown }
type Child = VNode | string | number | boolean | null | undefined | Child[];
interface ElementProps {
  onClick?: (event: MouseEvent) => unknown;
  onKeyDown?: (event: KeyboardEvent) => unknown;
  onSubmit?: (event: SubmitEvent) => unknown;
  onInput?: (event: { currentTarget: HTMLInputElement }) => unknown;
  onChange?: (event: { currentTarget: HTMLInputElement }) => unknown;
  onToggle?: (event: { currentTarget: HTMLDetailsElement }) => unknown;
  [attribute: string]: unknown;
}
interface CreateElement {
  /** A string in the place of the attributes is the element's class. */
  (tag: string, attributes: string | ElementProps, ...children: Child[]): VNode;
  <P>(component: (props: P) => Child, props: Omit<P, "children"> & { key?: unknown }, ...children: Child[]): VNode;
}
type Tone = "good" | "busy" | "odd" | "bad" | "plain";

/** What a view is given: its profile's path in the API, its profile's address on the page, and the rest of the address. */
interface Place { api: string; home: string; parts: string[] }
interface Loaded<T> { data?: T; error?: Error }
/** The values of a form's fields, by name. A ticked box holds "on". */
type Values = Record<string, string | undefined>;
interface Draft { values: Values; set(changes: Values): void; clear(): void }

interface Page<T> { items: T[]; next: string | null }
interface Usage { input_tokens: number; cached_tokens: number; output_tokens: number; cost_usd?: number; estimated?: boolean }
interface DailyUsage { day: string; purpose: string; usage: Usage }
interface SessionInfo { id: string; turns: number; title: string; goal: string | null; workspace: string; updated: string; read_only: boolean; running: boolean }
interface FileChange { path: string; change: string }
interface Diff { files: FileChange[]; diff: string; warnings?: string[] }
interface Rewind { files: FileChange[]; warnings?: string[] }
interface SessionReport { markdown: string; files: FileChange[] | null; rewound: boolean; usage: Usage }
interface Todo { content: string; status: "pending" | "in_progress" | "completed" | "cancelled" }
interface Score { turn: number; score: number | null; best: number; kept: boolean; note: string }
interface CheckResult { check: string; passed: boolean; output: string; hidden?: boolean }
interface Goal {
  text: string; checks: string[]; criteria: string[]; constraints: string[]; stop_conditions: string[]; protect: string[];
  checks_only: boolean; hidden_checks?: string[]; allow?: string[]; no_audit?: boolean; fresh_context?: boolean; effort?: string;
  maximize?: string; minimize?: string; target?: number;
}
interface GoalOutcome { status: string; reason: string; total_turns: number; findings: { detail: string }[]; ignored_files?: FileChange[] }
interface GoalState {
  id: number; goal: Goal; turns: number; max_turns: number; outcome: GoalOutcome | null; plan: Todo[];
  metric?: { start: number; best: number };
}
interface WaitingCall {
  id: string; session: string; tool: string; arguments: string; unsandboxed: string | null;
  workspace: string; title: string; asked_at: string;
}
interface Change { id: string; actor: string; summary: string; session: string | null; turns: [number, number] | null; at: string; undone: boolean }
interface ChangeDetail extends Change { steps: { diff: string }[] }
interface Proposal {
  id: string; actor: string; summary: string; at: string; stale: boolean; diff: string;
  citations: { session: string; turns: [number, number] }[];
}
interface Skill {
  name: string; description: string; origin: string; state: string; pinned: boolean; uses: number; edits: number;
  last_used: string | null; trial: Trial | null; observed: { done: number; not_done: number; turns: number };
}
interface Trial {
  verdict: string; stale: boolean; model: string; baseline: string; pairs: number; cases: number;
  with: { passed: number }; without: { passed: number };
}
interface Drift { lines_added: number; lines_removed: number; behind: boolean; conflicts: string[]; diff: string }
interface MemoryEntry { target: string; text: string; excluded?: string }
interface MemoryFill { target: string; used: number; limit: number }
interface Note { day: string; text: string }
interface SearchHit { session: string | null; title: string | null; turn: number | null; speaker: string; at: string; snippet: string }
interface ToolCall { id: string; name: string; arguments: string }
interface ToolResult { call_id: string; text: string; failed: boolean; denied?: boolean }

type SessionEvent = { cursor?: string } & (
  | { type: "turn_started"; turn: number }
  | { type: "user_message"; text: string; author: string; images?: { name: string }[] }
  | { type: "message_queued"; text: string; steers?: boolean }
  | { type: "text" | "criterion_added"; text: string }
  | { type: "replied"; text: string; calls: ToolCall[]; usage: Usage }
  | ({ type: "tool_finished" } & ToolResult)
  | ({ type: "check" | "baseline_check" } & CheckResult)
  | ({ type: "score" } & Score)
  | { type: "baseline_score"; score: number }
  | { type: "plan"; todos: Todo[] }
  | { type: "finding"; detail: string }
  | { type: "verdict"; verdict: string; reason: string; usage: Usage }
  | { type: "goal_started"; text: string; resumed: boolean; max_turns: number }
  | ({ type: "goal_finished" } & GoalOutcome)
  | { type: "retrying" | "judge_failed" | "compaction_failed"; reason: string }
  | { type: "goal_waiting"; until: string; cause: "judge" | "process" | "outage"; reason: string }
  | { type: "turn_finished"; ending: string; text: string; error?: { message: string } }
  | { type: "rewind_finished"; error: string | null; saves: number }
  | { type: "review_finished"; summary: string }
  | { type: "warning" | "error"; message: string }
  | { type: "goal_cleared" | "compacted" | "approval_needed" }
);

/** One thing that a transcript shows. */
type Line =
  | { kind: "user"; text: string; images: string[] }
  | { kind: "prompt" | "reply"; text: string }
  | { kind: "call"; call: ToolCall; result?: ToolResult }
  | { kind: "check"; result: CheckResult; isBaseline: boolean }
  | { kind: "note"; label: string; tone?: Tone; text: string };
/** The lines of one turn, or those between turns. `version` counts the changes to them. */
interface Block { turn: number | null; lines: Line[]; isOpen: boolean; version: number }
