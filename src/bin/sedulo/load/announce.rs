//! Says what a load test is about to do, since the calls of a real model cost money.

use std::io::IsTerminal;

use reqwest::Url;

use super::Course;
use super::args::LoadArgs;
use super::capacity::MAX_STEPS;
use super::remote::is_loopback;
use super::workload::Workload;
use crate::common::exit::Failure;
use crate::common::flags::Global;
use crate::common::interrupt::Interrupts;
use crate::common::output::{self, DIM, ODD, Stream};

/// Prints how many calls the test will make. If they may go to another machine it also asks whether to go on, provided
/// that there is a terminal. Returns `false` if a signal came meanwhile.
pub async fn calls(
    global: &Global,
    args: &LoadArgs,
    workload: &Workload,
    course: Course,
    interrupts: &mut Interrupts,
) -> Result<bool, Failure> {
    let address = args.server.as_ref().or(global.base_url.as_ref());
    let url = address.and_then(|address| Url::parse(address).ok());
    let host = url.as_ref().and_then(Url::host_str).unwrap_or("the server");
    let whom = match (address, &args.server) {
        (None, _) => "the built-in model".to_owned(),
        (_, None) => host.to_owned(),
        (_, Some(_)) => format!("the model of the server at {host}"),
    };
    if address.is_none() {
        warn_of_built_in_model(global, args);
        if let Course::Search(_) = course {
            Stream::Err.line(DIM, &describe(args, workload, course, &whom));
        }
        return Ok(true);
    }
    Stream::Err.line(ODD, &describe(args, workload, course, &whom));
    // A server on this machine may well call a model that is not.
    if (args.server.is_none() && url.as_ref().is_some_and(is_loopback)) || !std::io::stdin().is_terminal() {
        return Ok(true);
    }
    Stream::Err.write(ODD, "Go on? [y/N] ");
    let (sender, answer) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .spawn(|| sender.send(std::io::stdin().lines().next().and_then(Result::ok)))?;
    tokio::select! {
        _ = interrupts.next() => Ok(false),
        answer = answer => match answer.ok().flatten().is_some_and(|answer| answer.trim_start().starts_with(['y', 'Y'])) {
            true => Ok(true),
            false => Err(Failure::usage("no call was made; with no --base-url and no --server, a test is free")),
        },
    }
}

fn describe(args: &LoadArgs, workload: &Workload, course: Course, whom: &str) -> String {
    let (likely, least) = workload.calls_per_session(args.script.tool_calls);
    match course {
        Course::Search(bounds) => format!(
            "This runs one session, and then up to {MAX_STEPS} steps of up to {} sessions (--sessions). A \
             session makes about {} to {whom}. It stops at {} calls (--max-calls) or after {:?} \
             (--max-time).",
            bounds.step_sessions,
            output::count(likely, "call"),
            bounds.calls,
            bounds.time
        ),
        Course::One(plan) => {
            let sessions = plan.shape.count().or(args.sessions_at_once().map(u64::from)).unwrap_or(1);
            let (likely, least) = (likely.saturating_mul(sessions), least.saturating_mul(sessions));
            let rest = if args.learns() { ", and reviews add more" } else { "" };
            let again = if plan.shape.count().is_none() { " That repeats until the time is up." } else { "" };
            format!("This makes about {likely} model calls to {whom}: at least {least}{rest}.{again}")
        }
    }
}

fn warn_of_built_in_model(global: &Global, args: &LoadArgs) {
    if args.cases.is_some() {
        output::warn(
            "the built-in model cannot do your cases' work, so only those whose checks already pass end \
             done; add --base-url or --server",
        );
    } else if global.provider.is_some() || global.model.is_some() {
        output::warn("this run uses the built-in model; to use the one that you named, add --base-url");
    }
}
