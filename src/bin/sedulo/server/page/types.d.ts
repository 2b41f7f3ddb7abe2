// The parts of the API's answers that the page reads.

interface Page<T> { items: T[]; next: string | null }
interface Usage { input_tokens: number; cached_tokens: number; output_tokens: number; cost_usd?: number }
interface DailyUsage { day: string; purpose: string; usage: Usage }
interface SessionInfo { id: string; turns: number; title: string; goal: string | null; workspace: string; updated: string }
interface GoalState {
  goal: { text: string; criteria: string[]; checks: string[] };
  turns: number;
  max_turns: number;
  outcome: { status: string; reason: string; findings: { detail: string }[]; files?: { path: string; change: string }[] } | null;
}
interface WaitingCall { id: string; session: string; tool: string; arguments: string; unsandboxed: string | null }
interface Change { id: string; actor: string; summary: string; session: string | null; turns: [number, number] | null; at: string; undone: boolean }
interface ChangeDetail extends Change { steps: { diff: string }[] }
interface Proposal {
  id: string; actor: string; summary: string; at: string; stale: boolean; diff: string;
  citations: { session: string; turns: [number, number] }[];
}
interface Skill { name: string; description: string; origin: string; state: string; pinned: boolean; uses: number; edits: number; last_used: string | null; trial: Trial | null; observed: TrackRecord }
interface Trial { verdict: string; stale: boolean; model: string; baseline: string; pairs: number; cases: number; with: { passed: number }; without: { passed: number } }
interface TrackRecord { done: number; not_done: number; turns: number }
interface Drift { lines_added: number; lines_removed: number; behind: boolean; conflicts: string[]; diff: string }
interface MemoryEntry { target: string; text: string; excluded?: string }
interface MemoryFill { target: string; used: number; limit: number }

type SessionEvent = { cursor?: string } & (
  | { type: "turn_started"; turn: number; goal_turn?: number; max_turns?: number }
  | { type: "user_message"; text: string; author: string; images?: { name: string }[] }
  | { type: "message_queued" | "text" | "criterion_added"; text: string }
  | { type: "replied"; text: string; calls: { id: string; name: string; arguments: string }[] }
  | { type: "tool_finished"; call_id: string; name: string; text: string; failed: boolean }
  | { type: "check" | "baseline_check"; check: string; passed: boolean; output: string; hidden?: boolean }
  | { type: "finding"; detail: string }
  | { type: "verdict"; verdict: string; reason: string }
  | { type: "goal_started"; text: string; resumed: boolean }
  | { type: "goal_finished"; status: string; reason: string; cost_usd?: number }
  | { type: "retrying" | "judge_failed" | "compaction_failed"; reason: string }
  | { type: "goal_waiting"; until: string; cause: "judge" | "process" | "outage"; reason: string }
  | { type: "turn_finished"; ending: string; error?: { message: string } }
  | { type: "review_finished"; summary: string }
  | { type: "warning" | "error"; message: string }
  | { type: "goal_cleared" | "compacted" | "approval_needed" }
);

type Child = Node | string | null | undefined | false;

/** What a view is given: its profile's path in the API, the rest of the address, and a signal that fires when the user leaves. */
interface Place { base: string; parts: string[]; signal: AbortSignal }
