//! The flags of `sedulo load`, and of the model server that it starts.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::slo::Rule;
use crate::common::exit::Failure;
use crate::common::flags::Global;

#[derive(Args)]
#[command(group(ArgGroup::new("with_goals").multiple(true).args(["goals", "edits", "cases"])))]
pub struct LoadArgs {
    /// How many sessions are live at once; with --rate, how many arrive in all, or in each step of a search
    #[arg(long, value_name = "N", required_unless_present_any = ["rate", "find_capacity", "serve_model"])]
    pub sessions: Option<NonZeroU32>,
    /// Let this many sessions arrive each second, at random times, however slow the earlier ones are
    #[arg(long, value_name = "PER_SECOND", value_parser = rate)]
    pub rate: Option<f64>,
    /// Spread the sessions' starts over this time, such as 10s
    #[arg(long, value_name = "TIME", value_parser = sedulo::parse_duration, conflicts_with_all = ["rate", "find_capacity"])]
    pub ramp_up: Option<Duration>,
    /// For this long, replace each session that ends; with --rate, how long sessions arrive, or a search's step lasts
    #[arg(long, value_name = "TIME", value_parser = sedulo::parse_duration)]
    pub duration: Option<Duration>,
    /// Leave the start of the run out of the timings [default: with --rate, a tenth of a long run]
    #[arg(long, value_name = "TIME", value_parser = time_or_zero, conflicts_with = "find_capacity")]
    pub warm_up: Option<Duration>,
    /// Stop a session that takes longer than this, and count it as failed
    #[arg(long, value_name = "TIME", value_parser = sedulo::parse_duration, default_value = "1h")]
    pub timeout: Duration,
    /// The seed for the times of arrival and the choice of faults
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// How many turns each session takes
    #[arg(long, value_name = "N", default_value = "3", conflicts_with = "cases")]
    pub turns: NonZeroU32,
    /// Give each session a goal that only reads, with the judge and background reviews
    #[arg(long)]
    pub goals: bool,
    /// Give each session a goal that edits a workspace of its own, runs commands and has a check
    #[arg(long, conflicts_with = "cases")]
    pub edits: bool,
    /// Give the sessions your own goals and checks, from a file of cases as for `eval`
    #[arg(long, value_name = "FILE")]
    pub cases: Option<PathBuf>,
    /// Run the goals without background reviews
    #[arg(long, requires = "with_goals", conflicts_with = "server")]
    pub no_reviews: bool,
    /// Spread the sessions over this many profiles
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub profiles: u32,
    /// The folder to work in, which must hold notes.txt; with --edits or --cases, where to make the workspaces
    /// [default: a temporary one]
    #[arg(long, value_name = "DIR", conflicts_with = "server")]
    pub workspace: Option<PathBuf>,
    /// Test the `sedulo serve` at this address, with the owner's token from SEDULO_SERVER__TOKEN
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    /// Keep the run's profiles in --home or on --server, with their sessions, and do not erase them
    #[arg(long)]
    pub keep: bool,
    /// A limit that the run must keep, such as turn.p99=5s, ttft.p50=300ms, goal.p90=2m or failed=1%
    #[arg(long, value_name = "RULE")]
    pub slo: Vec<Rule>,
    /// Search for the highest rate that keeps every --slo with no growing queue, starting at --rate if that is given
    #[arg(long)]
    pub find_capacity: bool,
    /// The longest that the search may take [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = sedulo::parse_duration, requires = "find_capacity")]
    pub max_time: Option<Duration>,
    /// The most model calls that the search may make [default: what its largest steps would need]
    #[arg(long, value_name = "N", requires = "find_capacity")]
    pub max_calls: Option<NonZeroU32>,
    /// Also write the results to this file, as one page with plots
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub script: Script,
    /// Only run this server, as a model for `sedulo serve`, and print its address
    #[arg(long, conflicts_with_all = ["sessions", "rate", "find_capacity", "server", "base_url"])]
    pub serve_model: bool,
}

impl LoadArgs {
    pub fn has_goals(&self) -> bool {
        self.goals || self.has_checks()
    }

    /// Whether the goals have checks, and so workspaces of their own.
    pub fn has_checks(&self) -> bool {
        self.edits || self.cases.is_some()
    }

    /// Whether background reviews run.
    pub fn learns(&self) -> bool {
        self.has_goals() && !self.no_reviews
    }

    /// Returns how many sessions are live at once, unless they arrive at a rate.
    pub fn sessions_at_once(&self) -> Option<u32> {
        self.sessions.map(u32::from).filter(|_| self.rate.is_none() && !self.find_capacity)
    }

    pub fn profile_count(&self) -> u32 {
        self.sessions.map_or(self.profiles, |sessions| self.profiles.min(sessions.get()))
    }

    /// Refuses the combinations that clap cannot describe.
    pub fn verify(&self, global: &Global) -> Result<(), Failure> {
        let sets_runtime = global.home.is_some()
            || global.no_sandbox
            || [&global.base_url, &global.provider, &global.model].iter().any(|flag| flag.is_some());
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        let problem = if !(1..=40).contains(&global.profile.len()) || !global.profile.bytes().all(is_plain) {
            "--profile starts the names of the run's own profiles; use 1 to 40 letters, digits, `_` and `-`"
        } else if self.server.is_some() && sets_runtime {
            "a server has its own home, model and sandbox; give those flags to `sedulo serve`, or leave out --server"
        } else if self.slo.iter().any(Rule::is_about_goals) && !self.has_goals() {
            "a rule on `goal` needs goals; add --goals, --edits or --cases, or write the rule on `session`"
        } else if self.keep && global.home.is_none() && self.server.is_none() {
            "--keep needs a place to keep the profiles; add --home or --server"
        } else {
            return Ok(());
        };
        Err(Failure::usage(problem))
    }
}

/// How the built-in model server behaves.
#[derive(Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "The built-in model server, used without --base-url")]
pub struct Script {
    /// How long to wait before each answer, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = 200, conflicts_with_all = ["base_url", "server"])]
    pub latency_ms: u32,
    /// How long to wait between the pieces of an answer, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = 0, conflicts_with_all = ["base_url", "server"])]
    pub pace_ms: u32,
    /// How many calls it answers at once, while the others wait [default: no limit]
    #[arg(long, value_name = "N", conflicts_with_all = ["base_url", "server"], value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub slots: Option<u32>,
    /// How many times each turn reads notes.txt
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(..=80))]
    pub tool_calls: u32,
    /// The share of calls that fail, such as 0.1 or 10%
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share, conflicts_with_all = ["base_url", "server"])]
    pub fault_rate: f64,
    /// The ways in which a call may fail
    #[arg(
        long,
        value_name = "KINDS",
        value_delimiter = ',',
        default_value = "429,500,cut,hang,garbage",
        requires = "fault_rate"
    )]
    pub faults: Vec<Fault>,
}

impl Script {
    /// Returns the timeout for model calls. It is short if the server is told to hang, and otherwise so long that a
    /// server that is only busy does not reach it.
    pub fn model_timeout(&self) -> Duration {
        let hangs = self.fault_rate > 0.0 && self.faults.contains(&Fault::Hang);
        let usual = Duration::from_millis(u64::from(self.latency_ms.max(self.pace_ms)));
        usual + Duration::from_secs(if hangs { 10 } else { 600 })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Fault {
    /// The server answers that there are too many requests
    #[value(name = "429")]
    RateLimit,
    /// The server answers with an internal error
    #[value(name = "500")]
    ServerError,
    /// The stream breaks off
    Cut,
    /// No answer comes
    Hang,
    /// The judge gives no verdict
    Garbage,
}

/// The arguments that `load` passes to the model server's process.
#[derive(Args)]
pub struct MockArgs {
    pub turns: u32,
    pub random_seed: u64,
    /// A [`Script`] as JSON.
    pub script: String,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().trim_end_matches("/s").parse::<f64>().ok();
    rate.filter(|rate| (1e-4..=1e6).contains(rate))
        .ok_or("write the sessions a second, from 0.0001 to 1000000")
}

fn time_or_zero(text: &str) -> sedulo::Result<Duration> {
    if matches!(text.trim(), "0" | "0s") { Ok(Duration::ZERO) } else { sedulo::parse_duration(text) }
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / scale);
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("write a share from 0 to 1, such as 0.1 or 10%")
}
