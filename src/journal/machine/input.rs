//! What goes into the machine, and what comes out.

use crate::base::id::GoalId;
use crate::goal::{Addition, Budget, Goal, Limits, ProtectedFiles};
use crate::journal::approval::Answer;
use crate::journal::job::{Generation, Job, JobResult};
use crate::journal::record::{Record, UserMessage};
use crate::journal::standing::StandingUpdate;
use crate::journal::timeline::RewindTo;

/// Something that happens to a session: a host's request, the end of a job, or the passing of time.
#[derive(Debug)]
pub(crate) enum Input {
    Message(UserMessage),
    /// A message for the open turn. If no turn is open, it is like any other message.
    Steer(UserMessage),
    Start {
        goal: Goal,
        limits: Limits,
        protected: ProtectedFiles,
        replaces: Option<GoalId>,
    },
    AddCriterion(String),
    Pause,
    Resume(Budget),
    /// Adds to a goal that is neither active nor done, and resumes it.
    ResumeWith(Box<Addition>, Budget),
    Clear,
    /// Puts the workspace's files back. It is refused while the session works.
    Rewind(RewindTo),
    /// Stops the running turn, and the goal with it.
    Cancel,
    /// Like `Cancel`, and also withdraws the queued messages.
    CancelAll,
    /// Answers the question with this id, if its call still waits.
    Answer {
        id: String,
        answer: Answer,
    },
    /// Starts nothing more, and leaves the goal active for the next runtime.
    Drain,
    /// Stops all work. It pauses the goal, unless a `Drain` came first or a call waits for approval.
    ShutDown,
    /// The first input after the journal has been replayed.
    Recover(Recovery),
    /// A job has ended.
    Done(Generation, JobResult),
    /// The time from `Machine::wake_at` may have come. A request that only reads the session sends this too.
    Tick,
    /// A background process has ended. The report says how, unless the process is unknown.
    Wake {
        process: String,
        report: Option<String>,
    },
    /// Sets what the next turn tells the model about the texts of its system prompt, in place of any earlier update.
    Update(Option<StandingUpdate>),
}

/// What to do with work that the journal shows as unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recovery {
    /// Pause the goal, and start nothing until the host asks.
    Hold,
    /// Go on with the work, because the session's actor has been reloaded after a crash.
    CarryOn,
    /// Go on with the work that another runtime left.
    Adopt,
    /// Block the goal, because it was to be adopted but its workspace is not on this machine.
    WorkspaceMissing,
    /// Fail the goal, because the session keeps crashing.
    GiveUp,
}

/// What the machine tells its actor to do.
#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    /// Append this record to the journal. The state includes it already. A job acts only once it is committed.
    Record(Record),
    /// Drop the job that is running.
    CancelJob,
    /// Start this job, and report its result with the same generation.
    Run(Generation, Job),
}

/// Why an input changed nothing.
#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    QueueFull,
    /// The input needs an idle session.
    Working,
    NoGoal,
    /// The session has an active or paused goal, and the input did not name it.
    GoalExists(GoalId),
    Invalid(String),
}
