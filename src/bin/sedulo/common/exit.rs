//! The exit codes, and the errors that end a command.

use sedulo::{Error, GoalStatus, TurnEnding};

use super::output;

/// What every command returns.
pub type Outcome = Result<Exit, Failure>;

/// The process's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    OutOfBudget = 3,
    Blocked = 4,
    Stalled = 5,
    Interrupted = 130,
}

impl From<GoalStatus> for Exit {
    fn from(status: GoalStatus) -> Self {
        match status {
            GoalStatus::Done => Self::Done,
            GoalStatus::OutOfBudget => Self::OutOfBudget,
            GoalStatus::Blocked => Self::Blocked,
            GoalStatus::Stalled => Self::Stalled,
            GoalStatus::Paused => Self::Interrupted,
            _ => Self::Failed,
        }
    }
}

impl From<TurnEnding> for Exit {
    fn from(ending: TurnEnding) -> Self {
        match ending {
            TurnEnding::Answered | TurnEnding::CutOff => Self::Done,
            TurnEnding::IterationLimit | TurnEnding::TokenBudget => Self::OutOfBudget,
            TurnEnding::Cancelled => Self::Interrupted,
            _ => Self::Failed,
        }
    }
}

/// An error that has not been printed yet, with the exit code that it leads to.
pub struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, message: message.into() }
    }

    #[cfg(feature = "acp")]
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Prints the error, and returns its exit code.
    pub fn report(self) -> Exit {
        output::error(&self.message);
        self.exit
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error {
            Error::Settings(_)
            | Error::InvalidInput(_)
            | Error::SessionNotFound(_)
            | Error::NotFound(_)
            | Error::NoGoal
            | Error::GoalExists(_) => Exit::Usage,
            _ => Exit::Failed,
        };
        Self { exit, message: error.to_string() }
    }
}

impl From<std::io::Error> for Failure {
    fn from(cause: std::io::Error) -> Self {
        Self {
            exit: Exit::Failed,
            message: format!("{cause}; check the free space and the limit on open files"),
        }
    }
}
