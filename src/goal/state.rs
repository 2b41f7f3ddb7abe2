//! A session as the fold of its journal. A live session and a reloaded one run the same fold.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::progress::Phase;
use super::{Evidence, GoalProgress, GoalRecord, Prompt, Record};
use crate::transcript::{Author, Message, ModelError, ToolCall, Turn, TurnEnding, Usage};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SessionState {
    /// Turns started so far.
    pub(crate) turns: u32,
    pub(crate) usage: Usage,
    /// The last thing that the model said in the latest turn.
    pub(crate) answer: String,
    turn_usage: Usage,
    turn_replies: u32,
    turn_results: u32,
    pub(crate) goal: Option<GoalProgress>,
    pub(super) goals_started: u32,
    /// Whether the latest turn was a goal's own, and ended without an answer.
    pub(super) has_open_prompt: bool,
    pub(super) queue: VecDeque<String>,
    pub(super) turn: Option<OpenTurn>,
    /// Gathered only for the judge: a loaded session would hold it all the time.
    evidence: Option<Box<Evidence>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct OpenTurn {
    pub(super) author: Author,
    pub(super) unanswered: VecDeque<ToolCall>,
    /// Sums up the turn's answers, calls and results, to notice a turn that only repeats the last.
    fingerprint: u64,
}

impl OpenTurn {
    fn absorb(&mut self, part: impl Hash) {
        let mut hasher = DefaultHasher::new();
        (self.fingerprint, part).hash(&mut hasher);
        self.fingerprint = hasher.finish();
    }
}

impl SessionState {
    /// What has happened since a journal's latest goal began.
    pub(crate) fn evidence_in(records: &[Record]) -> Evidence {
        let mut state = Self { evidence: Some(Box::default()), ..Self::default() };
        records.iter().for_each(|record| state.apply(record));
        *state.evidence.unwrap_or_default()
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        match record {
            Record::Queued { text } => self.queue.push_back(text.clone()),
            Record::TurnStarted { author, .. } => self.start_turn(*author),
            Record::Message(message) => self.add_message(message),
            Record::TurnFinished { ending, .. } => {
                self.has_open_prompt = *ending != TurnEnding::Answered
                    && self.turn.as_ref().is_some_and(|turn| turn.author == Author::Runtime);
                self.finish_turn();
            }
            Record::Goal(GoalRecord::Started { id, goal, limits, protected, at }) => {
                self.goals_started = id.0;
                self.evidence = self.evidence.take().map(|_| Box::default());
                self.goal = Some(GoalProgress::new(*id, goal.clone(), protected.clone(), *limits, *at));
            }
            Record::ReviewDue(_) | Record::Compacted(_) => {}
            Record::Spent(usage) => {
                self.usage += *usage;
                self.turn_usage += *usage;
                self.goal
                    .iter_mut()
                    .filter(|goal| goal.phase == Phase::Working)
                    .for_each(|goal| goal.usage += *usage);
            }
            Record::Goal(GoalRecord::Cleared { .. }) => self.goal = None,
            Record::Goal(record) => {
                if let GoalRecord::Judged(assessment) = record {
                    self.usage += assessment.usage;
                }
                if let Some(goal) = &mut self.goal {
                    goal.apply(record);
                }
            }
        }
    }

    fn start_turn(&mut self, author: Author) {
        self.turns += 1;
        self.answer.clear();
        (self.turn_usage, self.turn_replies, self.turn_results) = Default::default();
        self.turn = Some(OpenTurn { author, unanswered: VecDeque::new(), fingerprint: 0 });
        if author == Author::User {
            self.queue.pop_front();
        }
        let Some(goal) = &mut self.goal else { return };
        // A user's turn is a turn of the goal only once the agent has been told the goal.
        let too_early = author == Author::User && goal.phase == Phase::Ready(Prompt::Begin);
        if goal.outcome().is_none() && !too_early {
            goal.turns += 1;
            goal.total_turns += 1;
            goal.phase = Phase::Working;
        }
    }

    fn add_message(&mut self, message: &Message) {
        let Some(turn) = &mut self.turn else { return };
        let goal = self.goal.as_mut().filter(|goal| goal.phase == Phase::Working);
        match message {
            Message::User { text, author } => {
                if let Some(goal) = goal.filter(|_| *author == Author::User) {
                    self.evidence
                        .iter_mut()
                        .for_each(|evidence| evidence.add_words(goal.total_turns, "the user", text));
                }
            }
            Message::Assistant(reply) => {
                self.usage += reply.usage;
                self.turn_usage += reply.usage;
                self.turn_replies += 1;
                if !reply.text.is_empty() {
                    self.answer.clone_from(&reply.text);
                }
                turn.unanswered.extend(reply.calls.iter().cloned());
                if let Some(goal) = goal {
                    goal.usage += reply.usage;
                    turn.absorb(reply.text.trim());
                    if reply.calls.is_empty() {
                        self.evidence.iter_mut().for_each(|evidence| {
                            evidence.add_words(goal.total_turns, "the agent", &reply.text)
                        });
                    }
                }
            }
            Message::Tool(result) => {
                self.turn_results += 1;
                if let (Some(call), Some(goal)) = (turn.unanswered.pop_front(), goal) {
                    turn.absorb((&call.name, &call.arguments, &result.text));
                    self.evidence
                        .iter_mut()
                        .for_each(|evidence| evidence.add_call(goal.total_turns, &call, result));
                }
            }
        }
    }

    fn finish_turn(&mut self) {
        let turn = self.turn.take();
        if let (Some(turn), Some(goal)) =
            (turn, self.goal.as_mut().filter(|goal| goal.phase == Phase::Working))
        {
            let earlier = goal.repeats.filter(|(fingerprint, _)| *fingerprint == turn.fingerprint);
            goal.repeats = Some((turn.fingerprint, earlier.map_or(1, |(_, count)| count + 1)));
            goal.phase = Phase::Unjudged;
        }
    }

    /// The latest turn. The journal does not know how long it waited.
    pub(crate) fn turn_as(&self, ending: TurnEnding, error: Option<ModelError>) -> Turn {
        Turn {
            number: self.turns,
            text: self.answer.clone(),
            ending,
            error,
            usage: self.turn_usage,
            model_calls: self.turn_replies,
            tool_calls: self.turn_results,
            model_time: std::time::Duration::ZERO,
        }
    }

    pub(crate) fn in_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Whether a runtime that loads it would have something to do.
    pub(crate) fn has_work(&self) -> bool {
        self.in_turn() || self.active_goal().is_some() || !self.queue.is_empty()
    }

    pub(crate) fn of(records: &[Record]) -> Self {
        let mut state = Self::default();
        records.iter().for_each(|record| state.apply(record));
        state
    }

    pub(crate) fn active_goal(&self) -> Option<&GoalProgress> {
        self.goal.as_ref().filter(|goal| goal.outcome().is_none())
    }

    /// The goal that the open turn counts towards.
    pub(crate) fn goal_at_work(&self) -> Option<&GoalProgress> {
        self.goal.as_ref().filter(|goal| goal.phase == Phase::Working)
    }

    pub(crate) fn tokens_left(&self) -> Option<u64> {
        self.goal_at_work().and_then(|goal| Some(goal.limits.tokens?.saturating_sub(goal.usage.total())))
    }

    /// The process that the goal is parked on.
    pub(crate) fn awaited_process(&self) -> Option<&str> {
        let goal = self.goal.as_ref().filter(|goal| matches!(goal.phase, Phase::Waiting(_)))?;
        goal.last_assessment.as_ref()?.process.as_deref()
    }

    pub(crate) fn tokens_spent(&self) -> bool {
        self.goal_at_work().is_some_and(GoalProgress::tokens_spent)
    }

    /// The number of the turn that the newest user message has or will have: queued messages go first.
    pub(crate) fn last_promised_turn(&self) -> u32 {
        self.turns + self.queue.len() as u32
    }
}
