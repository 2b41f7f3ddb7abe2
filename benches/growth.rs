//! Measures how the time of a goal's turn, of a sub-agent and of reading a goal grows with a session's stored messages,
//! and how that of opening a session and of `skill_view` grows with the number of skills. Each figure is a median.
//!
//! The model answers at once. Each turn has a fresh context, so the agent's requests are as large in a long session as in
//! a short one. Nothing is synced, because the disk's fixed cost would hide the growth.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sedulo::{Budget, Goal, Message, Model, ModelError, Purpose, Reply, Request, Runtime, Session};
use serde_json::json;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
type Row = (&'static str, Duration);

const SUB_TASK: &str = "Say hello.";
/// A turn stores its prompt, a call, the call's result and an answer.
const MESSAGES_PER_TURN: usize = 4;
/// The turns of one run that are measured, and those in which a sub-agent is started.
const TURNS_MEASURED: usize = 8;
const SHORT_SESSIONS: usize = 8;
const REPEATS: usize = 101;

/// Makes one call in each turn, and notes how long turns and calls take.
#[derive(Clone, Default)]
struct Agent(Arc<AgentState>);

#[derive(Default)]
struct AgentState {
    /// The tool to call and its arguments.
    call: Mutex<(&'static str, serde_json::Value)>,
    turns: AtomicUsize,
    turn_began: Mutex<Option<Instant>>,
    turn_times: Mutex<Vec<Duration>>,
    call_times: Mutex<Vec<Duration>>,
}

impl Model for Agent {
    fn name(&self) -> &str {
        "instant"
    }

    async fn reply(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let (state, now) = (&self.0, Instant::now());
        let since_turn_began = state.turn_began.lock().map(|began| now - began);
        Ok(match request.messages().next_back() {
            _ if request.purpose() == Purpose::Judge => {
                Reply::text(r#"{"verdict": "continue", "reason": "Go on."}"#)
            }
            Some(Message::Tool(result)) => {
                assert!(!result.failed, "{}", result.text);
                state.call_times.lock().extend(since_turn_began);
                Reply::text(format!("Finished step {}.", state.turns.fetch_add(1, Relaxed)))
            }
            Some(message) if message.text().starts_with(SUB_TASK) => Reply::text("Hello."),
            _ => {
                state.turn_times.lock().extend(since_turn_began);
                *state.turn_began.lock() = Some(now);
                let (tool, arguments) = &*state.call.lock();
                Reply::call(*tool, arguments)
            }
        })
    }
}

impl Agent {
    /// Runs turns of the session's goal, and gives the times of those turns and of their calls.
    async fn work(
        &self,
        session: &Session,
        call: (&'static str, serde_json::Value),
        turns: usize,
    ) -> Outcome<(Vec<Duration>, Vec<Duration>)> {
        (*self.0.call.lock(), *self.0.turn_began.lock()) = (call, None);
        let budget = Budget::new().turns(turns.try_into()?);
        let outcome = match session.goal().await? {
            None => session.run_goal(Goal::new("Read the notes.").fresh_context().budget(budget)).await?,
            Some(_) => session.resume_goal(budget).await?.await?,
        };
        assert_eq!(outcome.turns as usize, turns, "{}", outcome.reason);
        Ok((std::mem::take(&mut self.0.turn_times.lock()), std::mem::take(&mut self.0.call_times.lock())))
    }
}

#[tokio::main]
async fn main() -> Outcome<()> {
    compare("stored messages", [(50, with_messages(50).await?), (5000, with_messages(5000).await?)]);
    compare("skills", [(20, with_skills(20).await?), (2000, with_skills(2000).await?)]);
    Ok(())
}

fn compare(unit: &str, [(few, before), (many, after)]: [(usize, Vec<Row>); 2]) {
    println!("{unit:28} | {few:>8} | {many:>8} | ratio");
    for ((name, before), (_, after)) in before.into_iter().zip(after) {
        println!("  {name:26} | {before:>8.1?} | {after:>8.1?} | {:.2}", after.div_duration_f64(before));
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

async fn repeated<T>(work: impl AsyncFn() -> sedulo::Result<T>) -> Outcome<Duration> {
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        let began = Instant::now();
        work().await?;
        times.push(began.elapsed());
    }
    Ok(median(times))
}

async fn start(home: &Path, agent: &Agent) -> Outcome<Runtime> {
    let builder = Runtime::builder().home(home).model(agent.clone());
    Ok(builder.set("learning.enabled", false).set("storage.fsync", false).build().await?)
}

async fn with_messages(messages: usize) -> Outcome<Vec<Row>> {
    let (home, workspace, agent) = (tempfile::tempdir()?, tempfile::tempdir()?, Agent::default());
    std::fs::write(workspace.path().join("notes.txt"), "Build the small parts first.\n".repeat(40))?;
    let runtime = start(home.path(), &agent).await?;
    let (profile, read) = (runtime.profile("default")?, ("read_file", json!({"path": "notes.txt"})));
    // The judge's cost rises and falls between two digests, so a long session is measured over several of those.
    let (sessions, measured) = if messages < 1000 {
        (SHORT_SESSIONS, TURNS_MEASURED)
    } else {
        (1, SHORT_SESSIONS * TURNS_MEASURED * 2)
    };
    let (mut turns, mut sub_agents, mut loaded, mut unloaded) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for _ in 0..sessions {
        let session = profile.open_session(workspace.path()).await?;
        agent.work(&session, read.clone(), messages / MESSAGES_PER_TURN - TURNS_MEASURED / 2).await?;
        turns.extend(agent.work(&session, read.clone(), measured).await?.0);
        loaded.push(repeated(async || profile.goal(session.id()).await).await?);
        session.close().await?;
        unloaded.push(repeated(async || profile.goal(session.id()).await).await?);
        sub_agents.extend(
            agent.work(&session, ("delegate_task", json!({"goal": SUB_TASK})), TURNS_MEASURED).await?.1,
        );
    }
    runtime.shutdown(Duration::from_secs(10)).await?;
    Ok(vec![
        ("a goal's turn", median(turns)),
        ("a sub-agent", median(sub_agents)),
        ("reading the goal, loaded", median(loaded)),
        ("reading the goal, unloaded", median(unloaded)),
    ])
}

async fn with_skills(skills: usize) -> Outcome<Vec<Row>> {
    let (home, workspace, agent) = (tempfile::tempdir()?, tempfile::tempdir()?, Agent::default());
    for number in 0..skills {
        let folder = home.path().join(format!("profiles/default/learned/skill-{number}"));
        let heading =
            format!("name: skill-{number}\ndescription: Deploys service{number} to the region{number}.");
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("SKILL.md"), format!("---\n{heading}\n---\n{}", "A step.\n".repeat(200)))?;
    }
    let runtime = start(home.path(), &agent).await?;
    let opening = repeated(async || runtime.open_session(workspace.path()).await).await?;
    let (session, view) =
        (runtime.open_session(workspace.path()).await?, ("skill_view", json!({"name": "skill-7"})));
    let (_, views) = agent.work(&session, view, REPEATS).await?;
    // A goal looks for hints when it starts.
    let one_turn = || Goal::new("Deploy service7.").fresh_context().budget(Budget::new().turns(1));
    let goal = repeated(async || session.run_goal(one_turn()).await).await?;
    // The catalog of a large library is kept for less than this, so the next use scans it again.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let began = Instant::now();
    runtime.open_session(workspace.path()).await?;
    let after_pause = began.elapsed();
    runtime.shutdown(Duration::from_secs(10)).await?;
    Ok(vec![
        ("opening a session", opening),
        ("skill_view", median(views)),
        ("a goal of one turn", goal),
        ("opening after a pause", after_pause),
    ])
}
