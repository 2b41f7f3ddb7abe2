//! What the load test's sessions are asked to do, and the files that they start with.

use std::io;
use std::path::Path;

use sedulo::{Budget, Case, Goal};
use serde::Serialize;

use super::args::LoadArgs;

pub const STEPS_FILE: &str = "steps.txt";
pub const CHECK: &str = "sh check.sh";
const CHECK_SCRIPT: &str = r#"left=$(grep -cv ': done$' steps.txt)
echo "$left steps are left"
test -s steps.txt && test "$left" = 0
"#;
/// The size of the file `notes.txt`, which the sessions read.
const NOTES_BYTES: usize = 2048;
/// How many turns a built-in goal may take beyond its steps, since a judge that fails costs one.
const SPARE_TURNS: u32 = 17;

pub struct Workload {
    kind: Kind,
    turns: u32,
    /// Tells this run's profiles and prompts from those of every other run.
    pub run_id: String,
}

enum Kind {
    Turns,
    Goals,
    Edits,
    Cases(Vec<Case>),
}

/// A goal, in the form that the server's API takes.
#[derive(Default, Serialize)]
pub struct Assignment {
    text: String,
    checks: Vec<String>,
    hidden_checks: Vec<String>,
    protect: Vec<String>,
    allow: Vec<String>,
    checks_only: bool,
    max_turns: u32,
}

impl From<Assignment> for Goal {
    fn from(asked: Assignment) -> Self {
        let mut goal = Self::new(asked.text).budget(Budget::new().turns(asked.max_turns));
        goal = asked.checks.into_iter().fold(goal, Self::check);
        goal = asked.hidden_checks.into_iter().fold(goal, Self::hidden_check);
        goal = asked.protect.into_iter().fold(goal, Self::protect);
        goal = asked.allow.into_iter().fold(goal, Self::allow);
        if asked.checks_only { goal.without_judge() } else { goal }
    }
}

impl Workload {
    /// `cases` is empty unless the user gave a file of them.
    pub fn new(args: &LoadArgs, run_id: String, cases: Vec<Case>) -> Self {
        let kind = match args {
            _ if !cases.is_empty() => Kind::Cases(cases),
            LoadArgs { edits: true, .. } => Kind::Edits,
            LoadArgs { goals: true, .. } => Kind::Goals,
            _ => Kind::Turns,
        };
        Self { kind, turns: args.turns.get(), run_id }
    }

    /// Whether each session needs a workspace of its own.
    pub fn writes(&self) -> bool {
        matches!(self.kind, Kind::Edits | Kind::Cases(_))
    }

    /// Returns how many different sets of starting files there are. The sessions take them in turn.
    pub fn variants(&self) -> u64 {
        if let Kind::Cases(cases) = &self.kind { cases.len() as u64 } else { 1 }
    }

    /// Makes a folder with the starting files of a session. This blocks.
    pub fn write_files(&self, session: u64, folder: &Path) -> io::Result<()> {
        std::fs::create_dir(folder)?;
        match &self.kind {
            Kind::Cases(cases) => return cases[(session % self.variants()) as usize].write_files(folder),
            Kind::Edits => {
                let steps = String::from_iter((1..=self.turns).map(|step| format!("step {step}: todo\n")));
                std::fs::write(folder.join(STEPS_FILE), steps)?;
                std::fs::write(folder.join("check.sh"), CHECK_SCRIPT)?;
            }
            Kind::Turns | Kind::Goals => {}
        }
        let line = "Build the small parts first, then test each of them with care.\n";
        std::fs::write(
            folder.join("notes.txt"),
            &line.repeat(NOTES_BYTES.div_ceil(line.len()))[..NOTES_BYTES],
        )
    }

    /// Returns the messages of a session that has no goal.
    pub fn messages(&self, session: u64) -> impl Iterator<Item = String> {
        (1..=self.turns).map(move |turn| match turn {
            1 => self.labelled(session, "Turn 1: read notes.txt."),
            _ => format!("Turn {turn}: read notes.txt."),
        })
    }

    /// Returns a session's goal, or `None` if it sends plain messages.
    pub fn goal(&self, session: u64, workspace: &Path) -> Option<Assignment> {
        let (turns, usual) = (
            self.turns,
            Assignment { max_turns: self.turns.saturating_add(SPARE_TURNS), ..Assignment::default() },
        );
        let goal = match &self.kind {
            Kind::Turns => return None,
            Kind::Goals => Assignment {
                text: format!(
                    "Read notes.txt in each of {turns} turns, and end each with \"Finished step N.\""
                ),
                ..usual
            },
            Kind::Edits => Assignment {
                text: format!(
                    "Mark every step in {STEPS_FILE} as done, by changing its `todo` to `done`. Read notes.txt first, \
                     and run `{CHECK}` after you edit."
                ),
                checks: vec![CHECK.to_owned()],
                ..usual
            },
            Kind::Cases(cases) => {
                let case = &cases[(session % self.variants()) as usize];
                let goal = case.goal_at(workspace);
                Assignment {
                    text: goal.text().to_owned(),
                    checks: goal.checks().to_vec(),
                    hidden_checks: goal.hidden_checks().to_vec(),
                    protect: goal.protected().to_vec(),
                    allow: goal.allowed().to_vec(),
                    checks_only: true,
                    max_turns: case.max_turns(),
                }
            }
        };
        Some(Assignment { text: self.labelled(session, &goal.text), ..goal })
    }

    /// Returns about how many model calls a session makes before any review, and how many it makes at least.
    pub fn calls_per_session(&self, tool_calls: u32) -> (u64, u64) {
        let (turns, per_turn) = (u64::from(self.turns), u64::from(tool_calls) + 1);
        match &self.kind {
            Kind::Turns => (turns * per_turn, turns),
            Kind::Goals => (turns * (per_turn + 1), 2 * turns),
            Kind::Edits => (turns * (per_turn + 3) + 1, 3),
            Kind::Cases(cases) => {
                let turns: u64 = cases.iter().map(|case| u64::from(case.max_turns())).sum();
                (turns * per_turn / self.variants(), 1)
            }
        }
    }

    /// Starts a session's first message with words that no other session has. A server's prefix cache can then serve
    /// only the system prompt from another session, as with real users.
    fn labelled(&self, session: u64, text: &str) -> String {
        format!("Task {session}-{}. {text}", self.run_id)
    }
}
