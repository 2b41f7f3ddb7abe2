//! `sedulo load`: runs many sessions with real HTTP, tools and storage, in this process or on a server.
//!
//! `drive` makes one run of a `workload` on a `target`, whose events `tally` adds up. `capacity` makes many runs.

mod announce;
mod args;
mod arrivals;
mod bottleneck;
mod capacity;
mod descriptors;
mod drive;
mod figures;
mod home;
mod html;
mod local;
mod mock;
mod orphans;
mod remote;
mod report;
mod script;
mod sessions;
mod slo;
mod tables;
mod tally;
mod target;
mod timeline;
mod units;
mod workload;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sedulo::{Case, Profile, Runtime};
use tempfile::TempDir;

pub use args::{LoadArgs, MockArgs};
use arrivals::Plan;
use capacity::Bounds;
use drive::Driver;
use home::Home;
use local::Local;
pub use mock::serve;
use orphans::Orphans;
use remote::{Client, Remote};
use report::{Findings, Report};
use sessions::Setup;
use tally::Recorder;
use target::{Messages, Target};
use workload::Workload;

use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::Global;
use crate::common::interrupt::{Interrupts, Signalled};
use crate::common::output::{self, DIM, Stream};
use crate::common::report_file;
use crate::common::runtime::SHUTDOWN_DEADLINE;

/// Whether the test is one run, or a search of many.
#[derive(Clone, Copy)]
enum Course {
    One(Plan),
    Search(Bounds),
}

/// One load test, with all that is known before its target is chosen.
struct Test<'a> {
    global: &'a Global,
    args: &'a LoadArgs,
    course: Course,
    workload: Arc<Workload>,
    /// The only tools that the agent is to have, if a file of cases names any.
    tools: Option<Vec<String>>,
    /// The names of the profiles, which are the run's own.
    profiles: Vec<String>,
    recorder: Arc<Recorder>,
    max_at_once: usize,
    scratch: &'a Path,
    interrupts: Interrupts,
    /// What went wrong after the sessions had ended.
    late_failure: Option<Failure>,
}

pub async fn run(global: &Global, args: LoadArgs) -> Outcome {
    if args.serve_model {
        return mock::listen(args.turns.get(), args.seed, args.script).await;
    }
    args.verify(global)?;
    report_file::require_distinct(&[&args.cases, &args.report])?;
    args.report.as_deref().map(report_file::check).transpose()?;
    let scratch = tempfile::Builder::new().prefix("sedulo-load-").tempdir()?;
    let mut test = Test::new(global, &args, scratch.path()).await?;
    let measured = match &args.server {
        Some(address) => test.on_server(address).await?,
        None => test.in_process().await?,
    };
    let Some((findings, messages)) = measured else { return Ok(Exit::Interrupted) };

    let is_interrupted = findings.is_interrupted;
    let mut report = Report::of(findings, messages, &args);
    if args.keep {
        report.kept_profiles = test.profiles;
    }
    if global.json {
        output::json(&report)
    } else {
        tables::print(&report, &args)
    }
    report.warnings.iter().for_each(|warning| output::warn(warning));
    report.problems.iter().filter(|_| !is_interrupted).for_each(|problem| output::error(problem));
    let is_sound = test.late_failure.map(Failure::report).is_none() && report.problems.is_empty();
    args.report.as_deref().map(|path| report_file::write(path, &html::render(&report, &args))).transpose()?;
    Ok(match (is_interrupted, is_sound) {
        (true, _) => Exit::Interrupted,
        (false, true) => Exit::Done,
        (false, false) => Exit::Failed,
    })
}

/// The findings and the stored messages, or `None` if the user interrupted the test before it began.
type Measured = Option<(Findings, Option<Messages>)>;

impl<'a> Test<'a> {
    async fn new(global: &'a Global, args: &'a LoadArgs, scratch: &'a Path) -> Result<Self, Failure> {
        let max_at_once = descriptors::reserve_descriptors(args.sessions_at_once(), args.has_checks())?;
        let (interrupts, run_id) = (Interrupts::catch()?, format!("{:08x}", fastrand::u32(..)));
        let prefix =
            if global.profile == Profile::DEFAULT { String::new() } else { format!("{}-", global.profile) };
        let profiles =
            (1..=args.profile_count()).map(|number| format!("{prefix}load-{run_id}-{number}")).collect();
        let (cases, tools) = match &args.cases {
            Some(file) => read_cases(file, scratch).await?,
            None => Default::default(),
        };
        let workload = Arc::new(Workload::new(args, run_id, cases));
        let course = if args.find_capacity {
            let is_model_free = global.base_url.is_none() && args.server.is_none();
            Course::Search(Bounds::of(
                args,
                is_model_free,
                workload.calls_per_session(args.script.tool_calls).0,
            ))
        } else {
            Course::One(Plan::of(args)?)
        };
        let recorder = Arc::new(Recorder::new());
        Ok(Self {
            global,
            args,
            course,
            workload,
            tools,
            profiles,
            recorder,
            max_at_once,
            scratch,
            interrupts,
            late_failure: None,
        })
    }

    async fn announce(&mut self) -> Result<bool, Failure> {
        announce::calls(self.global, self.args, &self.workload, self.course, &mut self.interrupts).await
    }

    async fn in_process(&mut self) -> Result<Measured, Failure> {
        let (folder, _guard) = self.make_folder()?;
        if !self.announce().await? {
            return Ok(None);
        }
        let mock =
            if self.global.base_url.is_none() { Some(mock::Child::start(self.args).await?) } else { None };
        let mock_id = mock.as_ref().and_then(mock::Child::id);
        let orphans = self.workload.writes().then(|| Orphans::adopt(mock_id)).flatten();
        let mut home =
            Home::new(self.global, self.args, self.scratch, mock.as_ref().map(|mock| mock.url.clone()));
        let runtime = home.start(self.recorder.clone()).await?;
        for (key, limit) in &home.raised {
            let note = format!("{key} is raised to {limit}, so that all sessions can run at once.");
            Stream::Err.line(DIM, &note);
        }
        let with_tools = |profile| self.tools.iter().fold(profile, Profile::with_tools);
        let profiles = self
            .profiles
            .iter()
            .map(|name| runtime.profile(name).map(with_tools))
            .collect::<Result<_, _>>()?;
        let target = Arc::new(Local::new(runtime.clone(), profiles, folder, mock_id, &self.workload));
        let findings = self.measure(target, orphans).await;

        let (profiles, receipts) = (&self.profiles, self.recorder.take_receipts());
        let cleaning = async {
            let shut_down = runtime.shutdown(SHUTDOWN_DEADLINE.saturating_mul(6)).await;
            drop(runtime);
            (shut_down, home.verify_and_erase(profiles, receipts).await)
        };
        let advice = (self.global.home.is_some() && !self.args.keep).then(|| home.how_to_erase(profiles));
        let Some((shut_down, messages)) = clean_up(cleaning, &mut self.interrupts, advice).await else {
            return Ok(Some((Findings { is_interrupted: true, ..findings? }, None)));
        };
        let messages = messages.map_err(|failure| self.late_failure = Some(failure)).ok();
        self.late_failure = shut_down.err().map(Failure::from).or(self.late_failure.take());
        Ok(Some((findings?, messages)))
    }

    /// Returns the workspace that all sessions share, or the folder that holds each one's own until it is dropped.
    fn make_folder(&self) -> Result<(PathBuf, Option<TempDir>), Failure> {
        match &self.args.workspace {
            parent if self.workload.writes() => {
                let parent = parent.as_deref().unwrap_or(self.scratch);
                let made = parent
                    .canonicalize()
                    .and_then(|real| tempfile::Builder::new().prefix("sedulo-load-").tempdir_in(real));
                let folder = made.map_err(|cause| {
                    Failure::usage(format!(
                        "cannot make workspaces in {}: {cause}; name a folder that you can write to",
                        parent.display()
                    ))
                })?;
                Ok((folder.path().to_owned(), Some(folder)))
            }
            Some(shared) => Ok((shared.clone(), None)),
            None => {
                let shared = self.scratch.join("work");
                self.workload.write_files(0, &shared)?;
                Ok((shared, None))
            }
        }
    }

    async fn on_server(&mut self, address: &str) -> Result<Measured, Failure> {
        let client = tokio::select! {
            client = Client::connect(address) => client?,
            _ = self.interrupts.next() => return Ok(None),
        };
        if self.tools.is_some() {
            output::warn("a server's sessions have all of its tools, whatever the file's `tools` says");
        }
        let target = Arc::new(Remote::new(
            client,
            self.recorder.clone(),
            self.profiles.clone(),
            &self.workload,
            self.scratch,
        )?);
        if !self.announce().await? {
            return Ok(None);
        }
        let findings = self.measure(target.clone(), None).await;

        let verifies = findings.as_ref().is_ok_and(|findings| !findings.is_interrupted);
        let (receipts, keeps) = (self.recorder.take_receipts(), self.args.keep);
        let cleaning = async {
            let messages = if verifies { Some(target.verify(receipts).await) } else { None };
            (messages.transpose(), if keeps { Ok(()) } else { target.erase().await })
        };
        let advice = format!(
            "To erase the run's profiles ({}), send `DELETE /v1/profiles/NAME` for each, and remove its \
             folder of workspaces",
            listed(&self.profiles)
        );
        let Some((messages, erased)) =
            clean_up(cleaning, &mut self.interrupts, Some(advice.clone()).filter(|_| !keeps)).await
        else {
            return Ok(Some((Findings { is_interrupted: true, ..findings? }, None)));
        };
        let unverified = messages
            .as_ref()
            .err()
            .map(|fault| format!("cannot count the stored messages: {}", fault.message));
        let unerased = erased.err().map(|fault| format!("cannot clean up: {}. {advice}", fault.message));
        self.late_failure = unerased.or(unverified).map(|why| sedulo::Error::System(why).into());
        Ok(Some((findings?, messages.ok().flatten())))
    }

    async fn measure<T: Target>(
        &mut self,
        target: Arc<T>,
        orphans: Option<Orphans>,
    ) -> Result<Findings, Failure> {
        let setup = Setup {
            target,
            recorder: self.recorder.clone(),
            workload: self.workload.clone(),
            profiles: self.args.profile_count(),
            timeout: self.args.timeout,
            max_at_once: self.max_at_once,
            next_number: 0.into(),
        };
        let mut driver = Driver::new(setup, self.args, &mut self.interrupts, orphans);
        let (capacity, run) = match self.course {
            Course::One(plan) => (None, driver.run(plan).await?),
            Course::Search(bounds) => capacity::search(&mut driver, self.args, bounds)
                .await
                .map(|(found, run)| (Some(found), run))?,
        };
        Ok(Findings {
            run,
            capacity,
            samples: driver.timeline.samples,
            is_interrupted: driver.is_interrupted,
        })
    }
}

/// Cleans up, unless two signals come meanwhile. `advice` says how to do it by hand.
async fn clean_up<T>(
    cleaning: impl Future<Output = T>,
    interrupts: &mut Interrupts,
    advice: Option<String>,
) -> Option<T> {
    let insisting = async {
        interrupts.next().await;
        Stream::Err.line(DIM, "Cleaning up. Press Ctrl-C again to stop that.");
        // A terminal that closes sends its signal twice.
        while interrupts.next().await == Signalled::HangUp {}
    };
    tokio::select! {
        cleaned = cleaning => Some(cleaned),
        () = insisting => {
            advice.iter().for_each(|advice| output::warn(advice));
            None
        }
    }
}

/// Reads the cases and their `tools` with a runtime of its own, since a test of a server has no other.
async fn read_cases(file: &Path, scratch: &Path) -> Result<(Vec<Case>, Option<Vec<String>>), Failure> {
    let runtime = Runtime::builder().home(scratch.join("reader")).set("storage.url", "").build().await?;
    let read = runtime.read_cases(file).await;
    runtime.shutdown(SHUTDOWN_DEADLINE).await?;
    let read = read?;
    read.warnings.iter().for_each(|warning| output::warn(warning));
    Ok((read.cases, read.tools))
}

/// Names the run's profiles, which differ only in their numbers.
fn listed(profiles: &[String]) -> String {
    match profiles {
        [first, _, .., last] => format!("{first} to {last}"),
        few => few.join(" and "),
    }
}
