//! The flags of `sedulo load`, and of the model server that it starts.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

#[derive(Args)]
pub struct LoadArgs {
    /// How many sessions are live at once
    #[arg(long, value_name = "N")]
    pub sessions: NonZeroU32,
    /// How many turns each session takes
    #[arg(long, value_name = "N", default_value = "3")]
    pub turns: NonZeroU32,
    /// Give each session a goal, with the judge and background reviews
    #[arg(long)]
    pub goals: bool,
    /// Run the goals without background reviews
    #[arg(long, requires = "goals")]
    pub no_reviews: bool,
    /// Spread the sessions over this many profiles
    #[arg(long, value_name = "N", default_value = "1")]
    pub profiles: NonZeroU32,
    /// The folder to work in, which must hold notes.txt [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Spread the sessions' starts over this time, such as 10s
    #[arg(long, value_name = "TIME", value_parser = sedulo::parse_duration)]
    pub ramp_up: Option<Duration>,
    /// Run a soak test: for this long, replace each session that ends with a new one
    #[arg(long, value_name = "TIME", value_parser = sedulo::parse_duration)]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub script: Script,
}

impl LoadArgs {
    /// Whether background reviews run.
    pub fn learns(&self) -> bool {
        self.goals && !self.no_reviews
    }
}

/// How the built-in model server behaves.
#[derive(Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "The built-in model server, used without --base-url")]
pub struct Script {
    /// How long to wait before each answer, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = 200, conflicts_with = "base_url")]
    pub latency_ms: u32,
    /// How long to wait between the pieces of an answer, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = 0, conflicts_with = "base_url")]
    pub pace_ms: u32,
    /// How many times each turn reads notes.txt
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(..=80))]
    pub tool_calls: u32,
    /// The share of calls that fail, such as 0.1 or 10%
    #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share, conflicts_with = "base_url")]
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
    /// The seed for the random choice of faults
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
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
    /// A [`Script`] as JSON.
    pub script: String,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / scale);
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("write a share from 0 to 1, such as 0.1 or 10%")
}
