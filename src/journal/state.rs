//! The state that a session's records add up to. A live session and a reloaded one apply their records with the same
//! code.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::approval::{Answer, OpenApproval, Question};
use super::calendar::Calendar;
use super::job::Job;
use super::record::{Record, UserMessage};
use super::standing::StandingTexts;
use super::timeline::{CheckpointRecord, Timeline};
use crate::base::id::CheckpointId;
use crate::base::model_error::ModelError;
use crate::goal::{FINAL_ANSWER, Funds, GoalProgress, GoalRecord, Phase, Plan, Todo};
use crate::transcript::{AnswerSchema, Author, Message, Reply, ToolCall, Turn, TurnEnding, Usage, json_in};

/// The built-in tools whose success may mean that files have changed.
const WRITING_TOOLS: [&str; 3] = ["patch", "terminal", "write_file"];
/// The tool with which the agent ends a goal that it cannot meet.
pub(crate) const GIVE_UP: &str = "give_up";
/// The tool with which the agent keeps its plan.
pub(crate) const TODO: &str = "todo";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SessionState {
    /// How many turns have started.
    pub(crate) turns: u32,
    pub(crate) usage: Usage,
    /// The last thing that the model said in the latest turn.
    pub(crate) answer: String,
    /// What that answer must match, if the turn's message came with a schema.
    pub(crate) answer_schema: Option<AnswerSchema>,
    /// What the whole session may spend. It comes from the session's header, and not from a record.
    budget: Funds,
    turn_usage: Usage,
    turn_replies: u32,
    turn_results: u32,
    /// Whether the turn before the latest one had any tool results.
    earlier_turn_used_tools: bool,
    pub(crate) goal: Option<GoalProgress>,
    pub(super) goals_started: u32,
    /// The agent's plan since the latest goal began.
    pub(crate) plan: Arc<[Todo]>,
    /// What the model has been told of changes to the texts of its system prompt. A fresh context repeats that.
    pub(super) told: StandingTexts,
    /// Whether the model has yet to answer the latest prompt of a goal.
    pub(super) has_open_prompt: bool,
    /// Whether the latest turn answered a user's message, and was cancelled.
    pub(super) was_stopped: bool,
    /// The users' messages that wait for their turns, oldest first.
    pub(super) queue: VecDeque<UserMessage>,
    /// How many of the oldest queued messages must not run.
    pub(super) withdrawn: usize,
    /// The users' messages that wait for the open turn's next model call, oldest first.
    pub(super) steering: VecDeque<UserMessage>,
    /// The turn that has started and not finished.
    pub(super) turn: Option<OpenTurn>,
    pub(super) calendar: Calendar,
    pub(crate) timeline: Timeline,
}

/// A turn that has started and not finished.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OpenTurn {
    pub(super) author: Author,
    pub(super) open: OpenCalls,
    /// The approval of the first open call, if that needs one.
    pub(super) approval: Option<Box<OpenApproval>>,
}

impl SessionState {
    /// Makes the state of a session that has no records yet.
    pub(crate) fn with_budget(budget: Funds) -> Self {
        Self { budget, ..Self::default() }
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        self.calendar.apply(record);
        match record {
            Record::Queued(message) => self.queue.push_back(message.clone()),
            Record::Steering(message) => self.steering.push_back(message.clone()),
            Record::Steered => drop(self.steering.pop_front()),
            Record::TurnStarted { author, at, .. } => self.start_turn(*author, *at),
            Record::AnswerSchema(schema) => self.answer_schema = Some(schema.clone()),
            Record::Message(message) => self.add_message(message),
            Record::TurnFinished { ending, .. } => self.finish_turn(*ending),
            Record::Goal(GoalRecord::Started { id, goal, limits, protected, at }) => {
                (self.goals_started, self.plan) = (id.0, Arc::default());
                self.timeline.goal_start = None;
                self.timeline.steps_before_goal = self.timeline.steps.len();
                self.goal =
                    Some(GoalProgress::new(*id, goal.clone(), protected.clone(), *limits, *at, self.turns));
            }
            Record::ReviewDue(_) | Record::Compacted(_) | Record::LeftOut(_) => {}
            Record::Told(texts) => self.told.extend(texts.clone()),
            Record::Saw(_) | Record::Bookmark(_) => {}
            Record::Approval(record) => {
                self.turn.iter_mut().for_each(|turn| OpenApproval::apply(&mut turn.approval, record))
            }
            Record::Withdrawn => self.withdrawn = self.queue.len(),
            Record::Checkpoint(record) => {
                let is_ratchets = self.timeline.rewind.is_some_and(|rewind| rewind.to.is_none());
                if let (CheckpointRecord::RewindFinished(end), Some(goal), true) =
                    (record, &mut self.goal, is_ratchets)
                {
                    goal.restored(end.error.is_none());
                }
                self.timeline.apply(record, self.turns);
            }
            Record::Spent(usage) => {
                self.usage += *usage;
                self.turn_usage += *usage;
                self.goal
                    .iter_mut()
                    .filter(|goal| matches!(goal.phase, Phase::Working | Phase::Unjudged))
                    .for_each(|goal| goal.usage += *usage);
            }
            Record::ModelChosen(_) => {}
            Record::Goal(GoalRecord::Cleared { .. }) => self.goal = None,
            Record::Goal(record) => {
                if let GoalRecord::Judged(assessment) = record {
                    self.usage += assessment.usage;
                }
                if let Some(goal) = &mut self.goal {
                    goal.apply(record);
                    // Until a baseline has compared them with the present, the files of an earlier ending still count.
                    if let GoalRecord::Finished { .. } = record {
                        goal.files_left = goal
                            .files_left
                            .or(self.timeline.latest.filter(|_| self.timeline.goal_start.is_some()));
                    }
                }
            }
        }
    }

    fn start_turn(&mut self, author: Author, at: Timestamp) {
        self.turns += 1;
        self.answer.clear();
        self.answer_schema = None;
        self.timeline.untold = None;
        self.earlier_turn_used_tools = self.turn_results > 0;
        (self.turn_usage, self.turn_replies, self.turn_results) = Default::default();
        self.turn = Some(OpenTurn { author, open: OpenCalls::default(), approval: None });
        if author == Author::User {
            self.queue.pop_front();
            self.withdrawn = self.withdrawn.saturating_sub(1);
        }
        if let Some(goal) = &mut self.goal {
            goal.start_turn(author, at);
        }
    }

    fn add_message(&mut self, message: &Message) {
        let Some(turn) = &mut self.turn else { return };
        let goal = self.goal.as_mut().filter(|goal| goal.phase == Phase::Working);
        match message {
            Message::User { text, author, .. } => {
                if let Some(goal) = goal.filter(|_| *author == Author::User) {
                    // The user may just have given what the agent lacked.
                    goal.gave_up = None;
                    goal.hear(text);
                }
            }
            Message::Assistant(reply) => {
                self.usage += reply.usage;
                self.turn_usage += reply.usage;
                self.turn_replies += 1;
                if !reply.text.is_empty() {
                    self.answer.clone_from(&reply.text);
                }
                turn.open = OpenCalls::of(reply);
                if let Some(goal) = goal {
                    goal.usage += reply.usage;
                    (goal.has_had_a_reply, goal.wait) = (true, None);
                    goal.tally.replies += 1;
                    goal.keep_note(&reply.text);
                    goal.tally.add(reply.text.trim());
                }
            }
            Message::Tool(result) => {
                self.turn_results += 1;
                if !result.failed && WRITING_TOOLS.contains(&result.name.as_str()) {
                    self.timeline.note_write(self.turns);
                }
                turn.approval = None;
                let call = turn.open.calls.pop_front();
                if let Some(call) = call.as_ref().filter(|call| call.name == TODO && !result.failed) {
                    self.plan =
                        serde_json::from_str::<Plan>(&call.arguments).unwrap_or_default().todos.into();
                }
                if let (Some(call), Some(goal)) = (call, goal) {
                    goal.plan = self.plan.clone();
                    if call.name == GIVE_UP && !result.failed {
                        let arguments: serde_json::Value =
                            serde_json::from_str(&call.arguments).unwrap_or_default();
                        goal.gave_up = arguments["reason"].as_str().map(str::to_owned);
                    }
                    goal.tally.add((&call.name, &call.arguments, &result.text));
                }
            }
        }
    }

    fn finish_turn(&mut self, ending: TurnEnding) {
        let Some(turn) = self.turn.take() else { return };
        self.was_stopped = turn.author == Author::User && ending == TurnEnding::Cancelled;
        let goal = self.goal.as_mut().filter(|goal| goal.phase == Phase::Working);
        // If a user's turn fails during an outage, the goal's prompt before it is still unanswered.
        let was_open = turn.author == Author::Runtime || (self.has_open_prompt && goal.is_some());
        self.has_open_prompt = was_open && ending != TurnEnding::Answered;
        if let Some(goal) = goal {
            goal.phase = Phase::Unjudged;
        }
    }

    /// Describes the latest turn as if it ended this way. Its `model_time` is zero, since the journal does not store
    /// that.
    pub(crate) fn turn_as(&self, ending: TurnEnding, error: Option<ModelError>) -> Turn {
        // A turn with a schema ends as answered only if its answer matches.
        let is_valid = self.answer_schema.is_some() && ending == TurnEnding::Answered;
        Turn {
            output: is_valid.then(|| json_in(&self.answer).ok()).flatten(),
            number: self.turns,
            text: self.answer.clone(),
            ending,
            error,
            usage: self.turn_usage,
            cost_usd: self.turn_usage.cost_usd(),
            model_calls: self.turn_replies,
            tool_calls: self.turn_results,
            model_time: Duration::ZERO,
        }
    }

    /// Returns the job that this state calls for. If there is none, the machine opens a turn or waits.
    pub(super) fn next_job(&self) -> Option<Job> {
        if self.turn.is_some() {
            return self.waiting_call().is_none().then_some(Job::Turn);
        } else if let Some(rewind) = &self.timeline.rewind {
            return Some(Job::Restore(rewind.target));
        }
        let goal = self.goal.as_ref()?;
        match goal.phase {
            Phase::Ready(_) if goal.owes_baseline => Some(Job::Baseline),
            Phase::Unjudged => Some(Job::Assess),
            Phase::Ending(_) => Some(Job::Conclude),
            _ => None,
        }
    }

    /// Whether a goal's run is over, and its `Finished` is still to come.
    pub(crate) fn is_concluding(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| matches!(goal.phase, Phase::Ending(_)))
    }

    pub(crate) fn has_steering(&self) -> bool {
        !self.steering.is_empty()
    }

    /// Whether the agent has given up its goal in the open turn, and the user has said nothing since.
    pub(crate) fn has_given_up(&self) -> bool {
        self.goal_at_work().is_some_and(|goal| goal.gave_up.is_some())
    }

    /// Returns the calls of the open turn's latest reply that have no result yet.
    pub(crate) fn open_calls(&self) -> OpenCalls {
        self.turn.as_ref().map(|turn| turn.open.clone()).unwrap_or_default()
    }

    /// Returns the call that waits for approval, with the question about it.
    pub(crate) fn waiting_call(&self) -> Option<(&Question, &ToolCall)> {
        let turn = self.turn.as_ref()?;
        let approval = turn.approval.as_ref().filter(|approval| approval.answer.is_none())?;
        Some((&approval.question, turn.open.calls.front()?))
    }

    /// Returns the question about the first open call, if that call has been allowed and has not started.
    pub(crate) fn allowed_question(&self) -> Option<&Question> {
        let approval = self.turn.as_ref()?.approval.as_ref()?;
        (approval.answer == Some(Answer::Allowed) && !approval.has_started).then_some(&approval.question)
    }

    /// Whether the open turn stands before a call that has been asked about. Nothing of it is under way then, so any
    /// runtime can go on with it.
    pub(crate) fn is_resumable(&self) -> bool {
        self.waiting_call().is_some() || self.allowed_question().is_some()
    }

    /// Returns how many replies count against the open turn's limit.
    pub(crate) fn replies_so_far(&self) -> u32 {
        self.goal_turn_replies().max(self.turn_replies)
    }

    pub(crate) fn in_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub(crate) fn is_rewinding(&self) -> bool {
        self.timeline.rewind.is_some()
    }

    /// Whether the session has a turn, a goal or a rewind under way.
    pub(crate) fn is_working(&self) -> bool {
        self.in_turn() || self.active_goal().is_some() || self.is_rewinding() || self.is_concluding()
    }

    /// The checkpoint whose ignore rules hold for new checkpoints. A goal keeps to those of its start, so that the
    /// agent cannot hide a file by ignoring it.
    pub(crate) fn frozen_rules(&self) -> Option<CheckpointId> {
        self.timeline.goal_start.filter(|_| self.active_goal().is_some() || self.is_concluding())
    }

    /// Whether a runtime that loads the session would have something to do.
    pub(crate) fn has_work(&self) -> bool {
        self.is_working() || !self.queue.is_empty()
    }

    /// Replays a journal.
    pub(crate) fn of(records: &[Record]) -> Self {
        let mut state = Self::default();
        records.iter().for_each(|record| state.apply(record));
        state
    }

    pub(crate) fn active_goal(&self) -> Option<&GoalProgress> {
        self.goal.as_ref().filter(|goal| goal.outcome().is_none())
    }

    /// Returns the goal that the open turn counts towards.
    pub(crate) fn goal_at_work(&self) -> Option<&GoalProgress> {
        self.goal.as_ref().filter(|goal| goal.phase == Phase::Working)
    }

    /// Returns what is left of the session's own budget.
    pub(crate) fn session_funds(&self) -> Funds {
        self.budget.after(self.usage)
    }

    /// Says that the session's own budget is spent, if it is.
    pub(super) fn spent_budget(&self) -> Option<String> {
        let left = self.session_funds();
        let how = match self.usage.cost_usd() {
            _ if left.tokens == Some(0) => format!("after {} tokens", self.usage.total()),
            _ if left.cost != Some(0) => return None,
            Some(cost) => format!("after ${cost:.4}"),
            None => "because a model call had no known price (`model.price`)".to_owned(),
        };
        Some(format!("the session's budget is spent, {how}"))
    }

    /// Returns what the open turn has left to spend, by the budgets of its goal and of the session.
    pub(crate) fn funds(&self) -> Funds {
        self.goal_at_work().map(GoalProgress::funds).unwrap_or_default().within(self.session_funds())
    }

    /// Returns the id of the process that the goal is waiting for.
    pub(crate) fn awaited_process(&self) -> Option<&str> {
        self.goal.as_ref()?.awaited_process()
    }

    /// Returns how many replies the goal's open turn has had, including those from before an outage.
    pub(crate) fn goal_turn_replies(&self) -> u32 {
        self.goal_at_work().map_or(0, |goal| goal.tally.replies)
    }

    /// Whether the model answered a failing check with words alone, and has not replied since. Only a tool call can
    /// change what a check finds.
    pub(crate) fn owes_a_tool_call(&self) -> bool {
        let has_failing_check = |goal: &GoalProgress| {
            let mut failed = goal.last_assessment.iter().flat_map(|last| last.failed_checks());
            failed.any(|check| check.check != FINAL_ANSWER)
        };
        !self.earlier_turn_used_tools
            && self.turn.as_ref().is_some_and(|turn| turn.author == Author::Runtime)
            && self.goal_at_work().is_some_and(|goal| goal.tally.replies == 0 && has_failing_check(goal))
    }

    /// Returns the number of the turn that the newest user message has or will have. Queued messages run before any
    /// further turn of the goal.
    pub(crate) fn last_promised_turn(&self) -> u32 {
        self.turns + self.queue.len() as u32
    }
}

/// The calls of a reply that have no result yet, in the order in which they are answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OpenCalls {
    pub(crate) calls: VecDeque<ToolCall>,
    /// Whether the output limit cut the reply off, so that its last call is incomplete.
    pub(crate) last_is_cut_off: bool,
}

impl OpenCalls {
    pub(crate) fn of(reply: &Reply) -> Self {
        Self { calls: reply.calls.clone().into(), last_is_cut_off: reply.cut_off }
    }
}
