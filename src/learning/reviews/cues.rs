//! Notices what calls for a review whatever the counters say: a user's correction, and a goal that met a failure.

use crate::goal::{GoalRecord, GoalStatus};
use crate::journal::{CheckpointRecord, Record};
use crate::learning::search::words;
use crate::transcript::{Author, Message, TurnEnding};

/// How much of a message is searched for the words of a correction.
const SEARCHED_BYTES: usize = 1000;
/// The words with which a correction may start, as [`words`] writes them.
const OPENERS: &str = "no|nope|nah|but|wait|why|ugh|use|only|just|keep|less|nein|non|nee|nao|nej|nie";
/// The words that a correction may have anywhere. A false alarm costs one review, so the list is generous.
const MARKERS: &str = "not|don t|dont|doesn t|didn t|isn t|shouldn t|can t|won t|never|always|instead|wrong|incorrect|mistake|\
    actually|prefer|preferred|rather|should|must|stop|avoid|undo|revert|remember|forgot|missed|hate|dislike|shorter|too long|\
    too much|too many|too verbose|no need|no more|please use|we use|i use|i said|i told|i asked|i meant|i want|i wanted|\
    from now on|going forward|in future|in the future|next time|\
    nicht|kein|keine|falsch|immer|niemals|statt|stattdessen|lieber|niet|altijd|pas|faux|toujours|jamais|plutot|\
    nunca|siempre|sempre|prefiero|en vez|en lugar|incorrecto|errado|sbagliato|invece|\
    не|нет|всегда|никогда|вместо|неправильно|不|别|別|错|錯|以 后|違|な い|で は な く|아 니|말 고|항 상";

/// What a session's records add up to, as far as reviews care.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cues {
    /// The turn of the user's latest correction, or 0 if there has been none.
    pub(crate) correction: u32,
    /// Whether a goal has ended in a way that is worth a review, and has not had it.
    pub(crate) goal_needs_review: bool,
    /// Whether the session has had a goal, a rewind or a skill, of which a review must be told.
    pub(crate) has_outcomes: bool,
    turn: u32,
    has_reply: bool,
    /// Whether the user has just broken in, by stopping a turn, steering it or rewinding.
    was_interrupted: bool,
    goal_met_a_failure: bool,
    goal_loaded_a_skill: bool,
}

impl Cues {
    pub(crate) fn apply(&mut self, record: &Record) {
        match record {
            Record::TurnStarted { .. } => self.turn += 1,
            Record::TurnFinished { ending: TurnEnding::Cancelled, .. } | Record::Steered => {
                self.was_interrupted = true;
            }
            Record::Checkpoint(CheckpointRecord::RewindStarted { .. }) => {
                (self.was_interrupted, self.has_outcomes) = (true, true);
            }
            Record::Message(Message::Assistant(_)) => (self.has_reply, self.was_interrupted) = (true, false),
            Record::Message(Message::User { text, author: Author::User, .. }) => {
                self.has_outcomes |= text.starts_with('/');
                if self.has_reply && (self.was_interrupted || sounds_like_a_correction(text)) {
                    self.correction = self.turn;
                }
            }
            Record::Message(Message::Tool(result)) if !result.failed => {
                self.goal_loaded_a_skill |= result.name == "skill_view";
                self.has_outcomes |= matches!(result.name.as_str(), "skill_view" | "skill_manage");
            }
            Record::Goal(record) => self.apply_to_goal(record),
            Record::ReviewDue(_) => self.goal_needs_review = false,
            _ => {}
        }
    }

    fn apply_to_goal(&mut self, record: &GoalRecord) {
        match record {
            GoalRecord::Started { .. } => {
                (self.has_outcomes, self.goal_met_a_failure, self.goal_loaded_a_skill) = (true, false, false);
            }
            GoalRecord::Added(added) if self.has_reply && !added.more.text.is_empty() => {
                self.correction = self.turn + 1;
            }
            GoalRecord::Judged(assessment) => {
                self.goal_met_a_failure |=
                    assessment.failed_checks().next().is_some() || !assessment.findings.is_empty();
            }
            GoalRecord::Finished { status, .. } => {
                self.goal_needs_review |= match status {
                    GoalStatus::Done => self.goal_met_a_failure,
                    GoalStatus::OutOfBudget | GoalStatus::Stalled => {
                        self.goal_met_a_failure || self.goal_loaded_a_skill
                    }
                    GoalStatus::Blocked => self.goal_loaded_a_skill,
                    GoalStatus::Paused | GoalStatus::Failed => false,
                };
            }
            _ => {}
        }
    }
}

fn sounds_like_a_correction(message: &str) -> bool {
    let words = format!(" {}", words(&message[..message.floor_char_boundary(SEARCHED_BYTES)]));
    let is_at =
        |at: usize, phrase: &str| words[..at].ends_with(' ') && words[at + phrase.len()..].starts_with(' ');
    OPENERS.split('|').any(|opener| words.split_whitespace().next() == Some(opener))
        || MARKERS.split('|').any(|marker| words.match_indices(marker).any(|(at, _)| is_at(at, marker)))
}
