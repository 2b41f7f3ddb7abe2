//! Every message that the actors handle, under a heading for its receiver.
//!
//! A handler only starts work. A message with a `reply` field is answered on that channel, so that its sender can
//! cancel the work by dropping the other end.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use actix::{Message, Recipient};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, oneshot};
use tracing::Span;

use super::background::{TaskLimits, TaskReport};
use super::known_texts::TextChanges;
use super::profile_state::ProfileState;
use super::services::Services;
use super::session_entry::SessionEntry;
use super::session_tree::SharedBudget;
use crate::base::error::Result;
use crate::base::id::{CheckpointId, SessionId};
use crate::base::metadata::Metadata;
use crate::base::secrets::Secrets;
use crate::goal::{
    Baseline, CheckResult, Funds, Goal, GoalOutcome, GoalState, Observations, Origin, ProtectedFiles,
    Ratchet, Todo,
};
use crate::journal::{Focus, Input, UserMessage, WorkDigest, WorkTrail};
use crate::learning::changes::{ChangeId, Proposal, ProposalId};
use crate::learning::reviews::{DueReview, Review};
use crate::learning::skills::{Hints, Skill, SkillProblem};
use crate::learning::trials::{Case, StepKey};
use crate::learning::{CuratorRun, MemoryTarget, Note, Operation, ProjectId, SearchHit};
use crate::library::changes::FileEdits;
use crate::library::curator::{CurationStep, Staging, TidyFiles, TidyScope};
use crate::library::skills::{Catalog, Drift, Installation, ModelMerges, Page, SkillEdit, SkillStateChange};
use crate::library::trials::{Comparison, Revision};
use crate::library::{HintRequest, Import, MemoryOutcome, MemorySnapshot, Saved, SearchQuery, Writer};
use crate::model::Conversation;
use crate::storage::cluster::Lease;
use crate::storage::{GoalEnding, MemoryScope, Touch};
use crate::tools::{ToolContext, Toolbox};
use crate::transcript::{self, SessionUsage, Turn};

/// The channel on which a caller gets an answer or an outcome.
pub(crate) type Waiter<T> = oneshot::Sender<Result<T>>;

/// The sole right to send to a session's MainAgent, to load it or to unload it. It holds `None` while the session is
/// not loaded.
///
/// A caller takes the permit before it sends a command, and the permit is released when the command has been handled.
/// So the mailbox never holds more than one command.
pub(crate) type Permit = OwnedMutexGuard<Option<Arc<Recipient<Command>>>>;

// ---- MainAgent ----

/// One request to a session. It is answered on `done` once its records are stored.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Command {
    pub(crate) request: Request,
    pub(crate) done: Waiter<Receipt>,
    pub(crate) permit: Permit,
    /// The span in which the request was made.
    pub(crate) caller: Span,
}

pub(crate) enum Request {
    /// Runs a turn for a user's message. The waiter gets the finished turn.
    UserMessage(UserMessage, Waiter<Turn>),
    /// Gives a message to the running turn, or else runs a turn for it. The waiter gets that turn.
    Steer(UserMessage, Waiter<Turn>),
    /// Starts or resumes a goal. The waiter gets its outcome.
    RunGoal(Box<Input>, Waiter<GoalOutcome>),
    /// Pauses, clears, cancels or amends the goal, or only reads it. It also starts a rewind.
    ControlGoal(Box<Input>),
    /// Compacts the conversation now. The waiter is told when that has ended.
    Compact(Waiter<()>),
    /// Moves the session to another model.
    ChooseModel(Box<transcript::ModelChoice>),
    /// Adds messages from elsewhere to a session that has had no turn.
    AddHistory(Vec<transcript::Message>),
    /// Brings the work to a point from which another runtime can go on. The sender is dropped at that point.
    Drain(oneshot::Sender<()>),
    /// A request from another node, with the key of the inbox row that gets the reply.
    Forwarded(i64, Box<Request>),
    /// Stops all work and unloads the session.
    Close,
}

/// The state of the session just after a request.
#[derive(Debug, Default)]
pub(crate) struct Receipt {
    pub(crate) goal: Option<GoalState>,
    pub(crate) usage: SessionUsage,
    /// The number of the latest turn, counting those that are still queued.
    pub(crate) turn: u32,
    /// The length of the journal just before the request.
    pub(crate) from: u64,
}

// ---- GoalJudge ----

/// An active goal, with what GoalJudge needs to look at its work.
pub(crate) struct GoalAtWork {
    pub(crate) goal: Arc<Goal>,
    pub(crate) protected: Arc<ProtectedFiles>,
    pub(crate) origin: Arc<Origin>,
    pub(crate) plan: Arc<[Todo]>,
    pub(crate) ratchet: Option<Box<Ratchet>>,
    pub(crate) funds: Funds,
    /// Gets the usage of the model calls that are cut off.
    pub(crate) budget: Arc<Mutex<SharedBudget>>,
    /// The commands that have been asked about in this job, each with the refusal if it may not run.
    pub(crate) approved: Mutex<Vec<(String, Result<(), String>)>>,
    /// The first checkpoint since the goal began, whose ignore rules hold for the later ones.
    pub(crate) first_checkpoint: Option<CheckpointId>,
    /// Where the work is in the journal.
    pub(crate) trail: WorkTrail,
    pub(crate) text_changes: TextChanges,
    /// Gets a digest of the work for the session to store, if the judge has had much to read.
    pub(crate) new_digest: Arc<Mutex<Option<WorkDigest>>>,
    pub(crate) context: ToolContext,
    pub(crate) services: Arc<Services>,
    pub(crate) span: Span,
    /// In a cluster, the work stops when this lease is lost.
    pub(crate) lease: Option<Arc<dyn Lease>>,
}

/// Asks how things stand before a run of a goal.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct TakeBaseline {
    pub(crate) work: GoalAtWork,
    /// The files as the previous run left them, and as they are now.
    pub(crate) left: Option<CheckpointId>,
    pub(crate) now: Option<CheckpointId>,
    /// Whether the agent has had no turn yet, so that the checks run none of its code.
    pub(crate) is_first: bool,
    pub(crate) reply: oneshot::Sender<Baseline>,
}

/// Asks for the observations from which a turn's verdict is decided.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Assess {
    pub(crate) work: GoalAtWork,
    /// The last thing that the agent said in the turn.
    pub(crate) answer: String,
    pub(crate) reply: oneshot::Sender<Observations>,
}

/// Runs check commands and asks no model. A trial sends it to see whether a case's checks fail at the start.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct RunChecks {
    pub(crate) commands: Vec<String>,
    pub(crate) context: ToolContext,
    pub(crate) reply: Waiter<Vec<CheckResult>>,
}

/// Has the judge's model turn a wish into a goal with checks and criteria.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct DraftGoal {
    pub(crate) services: Arc<Services>,
    pub(crate) entry: Arc<SessionEntry>,
    pub(crate) wish: String,
    pub(crate) reply: Waiter<Goal>,
}

// ---- ReviewAgent ----

/// Makes one attempt at one review. Each attempt gets a new ReviewAgent.
#[derive(Message)]
#[rtype(result = "Result<()>")]
pub(crate) struct RunReview {
    pub(crate) assignment: Assignment,
    pub(crate) limits: TaskLimits,
}

/// Says which turns of which session to review, and what to look for.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub(crate) services: Arc<Services>,
    pub(crate) profile: Arc<ProfileState>,
    pub(crate) session: SessionId,
    /// The range of turns that is due, as the storage has it.
    pub(crate) due_review: DueReview,
    pub(crate) focus: Focus,
    /// The session's conversation, if it was still in memory. Without it, the review reads the journal.
    pub(crate) snapshot: Option<Snapshot>,
    /// Whether the review reads only a digest of the turns. A sweep's reviews do, and so does one that has found the
    /// whole conversation too long.
    pub(crate) digest_only: bool,
    pub(crate) report: Arc<Mutex<TaskReport>>,
}

/// A session just after a turn. It shares the session's buffers, so it is cheap to make.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) turn: u32,
    /// The latest turn in which the session was compacted, or 0 if it never was.
    pub(crate) compacted: u32,
    /// Whether the journal has more to tell a review: of a goal, a rewind or a skill that was loaded.
    pub(crate) has_outcomes: bool,
    pub(crate) conversation: Conversation,
    pub(crate) review_context: Arc<ReviewContext>,
}

/// What a review takes over from its session, besides the conversation.
pub(crate) struct ReviewContext {
    pub(crate) tools: Toolbox,
    pub(crate) workspace: PathBuf,
    pub(crate) scope: MemoryScope,
    pub(crate) metadata: Metadata,
}

// ---- ReviewAgent's supervisor ----

/// Says that a session's review is due. Several of these for a session that is still waiting become one review.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct ReviewDue {
    pub(crate) services: Arc<Services>,
    pub(crate) entry: Arc<SessionEntry>,
    pub(crate) snapshot: Option<Snapshot>,
    /// Whether the review reads only a digest of the new turns.
    pub(crate) digest_only: bool,
    /// Set if a caller asked for the review. Then all finished turns are marked as due just before the review runs; if
    /// they were marked earlier, another review could take them.
    pub(crate) asked: Option<Focus>,
    /// Each gets the review when it has ended, or `None` if no turn was due.
    pub(crate) waiters: Vec<Waiter<Option<Review>>>,
}

/// Runs all of a profile's reviews that are due.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct CatchUp {
    pub(crate) services: Arc<Services>,
    pub(crate) profile: Arc<ProfileState>,
    /// Gets the reviews that ended meanwhile, once none is left to run.
    pub(crate) watcher: Option<oneshot::Sender<Vec<Review>>>,
}

/// Stops new reviews from starting, at shutdown.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Drain {
    /// The supervisor drops this once no review is running.
    pub(crate) done: oneshot::Sender<()>,
}

// ---- Curator ----

/// Runs the curation or the sweep if one is due, and sets the timer for the next.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct CheckSchedule {
    pub(crate) services: Arc<Services>,
    pub(crate) profile: Arc<ProfileState>,
    /// When a turn ended, if that is the cause of the check.
    pub(crate) turn_ended: Option<Timestamp>,
}

/// Curates now, whatever the timetable says.
#[derive(Message)]
#[rtype(result = "Result<CuratorRun>")]
pub(crate) struct RunCuration {
    pub(crate) services: Arc<Services>,
    pub(crate) profile: Arc<ProfileState>,
    pub(crate) options: CurationOptions,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CurationOptions {
    pub(crate) dry_run: bool,
    /// Merges near-duplicate skills even if the settings do not ask for that.
    pub(crate) consolidate: bool,
    /// Ages skills as if it were this time.
    pub(crate) now: Option<Timestamp>,
}

/// Waits for the Curator's present work. The answer holds the reviews that sweeps have run since the last such message.
#[derive(Message)]
#[rtype(result = "Result<Vec<Review>>")]
pub(crate) struct WaitUntilIdle;

// ---- MemoryStore, one message at a time ----

/// Reads the memory as it stands at `asked` or later.
#[derive(Message)]
#[rtype(result = "Result<Arc<MemorySnapshot>>")]
pub(crate) struct ReadMemory {
    /// The key of the thread, such as a chat channel, whose own memory is read too.
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) asked: Instant,
}

/// Adds, replaces or removes entries, as one change.
#[derive(Message)]
#[rtype(result = "Result<MemoryOutcome>")]
pub(crate) struct EditMemory {
    pub(crate) writer: Arc<Writer>,
    pub(crate) target: MemoryTarget,
    pub(crate) operations: Vec<Operation>,
}

/// Makes several edits, in order, with as few syncs as it can. Each is a change of its own, with its own outcome.
#[derive(Message)]
#[rtype(result = "Result<Vec<Result<MemoryOutcome>>>")]
pub(crate) struct EditMemoryTogether(pub(crate) Vec<EditMemory>);

/// Replaces the profile's `AGENT.md`.
#[derive(Message)]
#[rtype(result = "Result<Option<ChangeId>>")]
pub(crate) struct SetInstructions {
    pub(crate) writer: Writer,
    pub(crate) text: String,
}

// ---- MemoryStore, concurrently ----

/// Adds a project's entries to what `ReadMemory` has read.
#[derive(Message)]
#[rtype(result = "Result<Arc<MemorySnapshot>>")]
pub(crate) struct ReadProjectMemory {
    pub(crate) shared: Arc<MemorySnapshot>,
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) project: ProjectId,
}

/// Finds the skills, memory entries and notes that match a goal or a failed check.
#[derive(Message)]
#[rtype(result = "Result<Hints>")]
pub(crate) struct FindHints(pub(crate) HintRequest);

/// Reads the profile's `AGENT.md`.
#[derive(Message)]
#[rtype(result = "Result<String>")]
pub(crate) struct ReadInstructions;

/// Reads the newest of the dated notes.
#[derive(Message)]
#[rtype(result = "Result<Vec<Note>>")]
pub(crate) struct ReadNotes {
    pub(crate) writer: Writer,
    pub(crate) limit: usize,
}

/// Searches past messages and notes for a host.
#[derive(Message)]
#[rtype(result = "Result<Vec<SearchHit>>")]
pub(crate) struct Search {
    pub(crate) writer: Writer,
    pub(crate) query: String,
    pub(crate) limit: usize,
}

/// Searches or reads past sessions for the `session_search` tool, and answers with the text for the model.
#[derive(Message)]
#[rtype(result = "Result<String>")]
pub(crate) struct LookUp {
    pub(crate) writer: Arc<Writer>,
    pub(crate) query: SearchQuery,
    pub(crate) max_bytes: usize,
}

/// Reads the files that the Curator may ask a model to rewrite.
#[derive(Message)]
#[rtype(result = "Result<TidyFiles>")]
pub(crate) struct ReadTidyFiles {
    pub(crate) scope: TidyScope,
    pub(crate) now: Timestamp,
    pub(crate) max_bytes: usize,
}

// ---- SkillStore, one message at a time ----

/// Finds the skills outside any workspace, as they stand at `asked` or later.
#[derive(Message)]
#[rtype(result = "Result<Arc<Catalog>>")]
pub(crate) struct ScanSkills {
    pub(crate) asked: Instant,
}

/// Makes a model's edit, and answers with the text for the model.
#[derive(Message)]
#[rtype(result = "Result<String>")]
pub(crate) struct EditSkill {
    pub(crate) writer: Arc<Writer>,
    pub(crate) workspace: PathBuf,
    pub(crate) name: String,
    pub(crate) edit: SkillEdit,
}

/// Makes several edits, in order, with as few syncs as it can. Each is a change of its own, with its own outcome.
#[derive(Message)]
#[rtype(result = "Result<Vec<Result<String>>>")]
pub(crate) struct EditSkillsTogether(pub(crate) Vec<EditSkill>);

/// Pins, unpins, archives or restores a skill at a person's request.
#[derive(Message)]
#[rtype(result = "Result<Option<ChangeId>>")]
pub(crate) struct SetSkillState {
    pub(crate) writer: Writer,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) name: String,
    pub(crate) action: SkillStateChange,
}

// ---- SkillStore, concurrently: reading ----

/// Finds the skills, the workspace's included. In a large library, an edit by hand may take a few seconds to show.
#[derive(Message)]
#[rtype(result = "Result<Arc<Catalog>>")]
pub(crate) struct ReadCatalog {
    pub(crate) workspace: Option<PathBuf>,
}

/// Lists skills with their track records and their latest trials.
#[derive(Message)]
#[rtype(result = "Result<Vec<Skill>>")]
pub(crate) struct ListSkills {
    pub(crate) services: Arc<Services>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) selection: SkillSelection,
}

#[derive(Clone, Copy)]
pub(crate) enum SkillSelection {
    Offered,
    OfferedAndQuarantined,
    Archived,
}

/// Lists what is wrong with the skills' files.
#[derive(Message)]
#[rtype(result = "Result<Vec<SkillProblem>>")]
pub(crate) struct CheckSkills {
    pub(crate) workspace: Option<PathBuf>,
}

/// Reads a skill and one of its files for a person. This does not count as a use of the skill.
#[derive(Message)]
#[rtype(result = "Result<(Skill, String)>")]
pub(crate) struct ReadSkill {
    pub(crate) services: Arc<Services>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) name: String,
    /// The file to read. `None` reads `SKILL.md`.
    pub(crate) file: Option<String>,
    /// Whether to read the quarantined or archived skill of this name.
    pub(crate) is_withheld: bool,
}

/// Reads a page of a skill for a model. This counts as a use of the skill.
#[derive(Message)]
#[rtype(result = "Result<String>")]
pub(crate) struct ViewSkill {
    pub(crate) writer: Arc<Writer>,
    pub(crate) workspace: PathBuf,
    pub(crate) page: Page,
}

/// Compares a fork with its original.
#[derive(Message)]
#[rtype(result = "Result<Option<Drift>>")]
pub(crate) struct ReadDrift {
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) name: String,
}

/// Reads what trials have shown to be harmful, so that it is not learned again.
#[derive(Message)]
#[rtype(result = "Result<Vec<String>>")]
pub(crate) struct ReadLessons;

// ---- SkillStore, concurrently: trials ----

/// Adds a goal's ending to the track record of each skill that the goal loaded.
#[derive(Message)]
#[rtype(result = "Result<()>")]
pub(crate) struct RecordGoalEnding {
    pub(crate) workspace: PathBuf,
    pub(crate) ending: GoalEnding,
}

/// Reads the two sides and the cases for a trial that a person has asked for.
#[derive(Message)]
#[rtype(result = "Result<TrialInput>")]
pub(crate) struct ReadTrialInput {
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) name: String,
    /// A TOML file of cases. `None` uses the stored cases.
    pub(crate) cases_file: Option<PathBuf>,
    pub(crate) secrets: Arc<Secrets>,
}

pub(crate) struct TrialInput {
    pub(crate) comparison: Comparison,
    pub(crate) cases: Vec<Case>,
    /// The problems that were found in the file of cases.
    pub(crate) warnings: Vec<String>,
}

/// Lists the offered skills that have cases. The skills that the Curator may retire come first.
#[derive(Message)]
#[rtype(result = "Result<Vec<TrialCandidate>>")]
pub(crate) struct ListTrialCandidates {
    /// The names, in lower case, under which cases are stored.
    pub(crate) with_cases: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TrialCandidate {
    /// Whether the Curator must keep the skill whatever its trial shows.
    pub(crate) is_exempt: bool,
    pub(crate) name: String,
}

/// Reads the sides and the cases for the Curator's trials of one skill.
#[derive(Message)]
#[rtype(result = "Result<CuratorTrialInput>")]
pub(crate) struct ReadCuratorTrialInput {
    pub(crate) name: String,
    /// The edits after this step have not been tried yet.
    pub(crate) last_tested: StepKey,
}

pub(crate) struct CuratorTrialInput {
    pub(crate) cases: Vec<Case>,
    /// Compares the skill with and without its untried edits, if it has any.
    pub(crate) edits: Result<Option<(Comparison, Revision)>>,
    /// Compares having the skill with not having it.
    pub(crate) whole: Comparison,
    /// The latest step that edited the skill, if the skill is the profile's own.
    pub(crate) last_touch: Option<Touch>,
}

// ---- SkillStore, concurrently: curation ----

/// Finds the files in which a fork conflicts with an update of its original.
#[derive(Message)]
#[rtype(result = "Result<ModelMerges>")]
pub(crate) struct ReadMergeConflicts;

/// Makes a draft of the skills, which consolidation edits in place of the real ones.
#[derive(Message)]
#[rtype(result = "Result<Staging>")]
pub(crate) struct StageSkills;

/// Carries out a tool call on the draft from [`StageSkills`], and answers with the text for the model.
#[derive(Message)]
#[rtype(result = "Result<String>")]
pub(crate) struct UseStaged {
    pub(crate) staging: Arc<Mutex<Staging>>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) call: StagedCall,
}

pub(crate) enum StagedCall {
    View(Page),
    Edit { name: String, edit: SkillEdit },
}

/// Applies the steps as one change, and adds what they did to the run.
#[derive(Message)]
#[rtype(result = "Result<CuratorRun>")]
pub(crate) struct ApplyCuration {
    pub(crate) writer: Writer,
    pub(crate) steps: Vec<CurationStep>,
    pub(crate) run: CuratorRun,
}

// ---- SkillStore, concurrently: changes, which may span memory and skills ----

/// Saves what one call of a review's file tools would write.
#[derive(Message)]
#[rtype(result = "Result<Saved>")]
pub(crate) struct EditFiles {
    pub(crate) writer: Arc<Writer>,
    pub(crate) edits: FileEdits,
}

/// Copies skills from a folder or a git repository into the home.
#[derive(Message)]
#[rtype(result = "Result<Installation>")]
pub(crate) struct InstallSkills {
    pub(crate) writer: Writer,
    pub(crate) source: String,
    /// The name of the one skill to install. `None` installs all.
    pub(crate) only: Option<String>,
    pub(crate) install_for: crate::library::skills::InstallFor,
}

/// Resolves a fork's conflicts with its original by keeping the fork's files.
#[derive(Message)]
#[rtype(result = "Result<Option<ChangeId>>")]
pub(crate) struct ResolveFork {
    pub(crate) writer: Writer,
    pub(crate) name: String,
}

/// Reads the proposals that wait for approval.
#[derive(Message)]
#[rtype(result = "Result<Vec<Proposal>>")]
pub(crate) struct ListProposals;

/// Reads one proposal.
#[derive(Message)]
#[rtype(result = "Result<Proposal>")]
pub(crate) struct ReadProposal {
    pub(crate) id: ProposalId,
}

/// Applies a proposal as a change if it is approved, and otherwise drops it.
#[derive(Message)]
#[rtype(result = "Result<Option<ChangeId>>")]
pub(crate) struct DecideProposal {
    pub(crate) id: ProposalId,
    pub(crate) is_approved: bool,
}

/// Undoes a change or one of its steps, and answers with the id of the undo.
#[derive(Message)]
#[rtype(result = "Result<ChangeId>")]
pub(crate) struct Undo {
    pub(crate) writer: Writer,
    pub(crate) id: ChangeId,
}

/// Restores memory, instructions and learned skills to what they were before a run of the Curator.
#[derive(Message)]
#[rtype(result = "Result<Option<ChangeId>>")]
pub(crate) struct RestoreSnapshot {
    pub(crate) writer: Writer,
    pub(crate) run: ChangeId,
    pub(crate) snapshot: PathBuf,
}

/// Imports memory, skills and settings from a home of Hermes Agent.
#[derive(Message)]
#[rtype(result = "Result<Import>")]
pub(crate) struct ImportHermes {
    pub(crate) writer: Writer,
    pub(crate) folder: PathBuf,
    /// Whether the folder is one of a home's named profiles.
    pub(crate) is_named_profile: bool,
}

/// Waits until any change that is being written has been stored or rolled back.
#[derive(Message)]
#[rtype(result = "Result<()>")]
pub(crate) struct WaitForWrites;
