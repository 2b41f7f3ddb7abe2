//! Tests that every later release can finish the goals that a release left unfinished.
//!
//! The binary of release e7be855 wrote `tests/fixtures/format-1-unfinished` against a scripted model, once on SQLite
//! (`home.tar.gz`, with its write-ahead log) and once on PostgreSQL (`postgres.sql`, from `pg_dump`). Each holds five
//! goals with these titles, begun in this order:
//!
//! - Served: `sedulo serve` was killed with SIGKILL while the goal's second turn waited for the model.
//! - Compacted: it ran with `--provider anthropic` and a window of 9,000 tokens. Eight replies, each with a signed and
//!   a redacted thinking block, filled the window, so old tool output was cut. One more reply came before Ctrl-C.
//! - Limited: it was killed while a 429 with a `Retry-After` of an hour had parked it.
//! - Waiting: it was killed while the judge had parked it until a background process should end.
//! - Killed: it was killed in the middle of a call of `terminal`.
//!
//! `sqlite.json` and `postgres.json` hold what that binary then printed, and the daily usage that its server gave.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::{SMALL_CHECKPOINTS, WORKSPACE, assert_keeps, run, shell};
use crate::server::served::{P, Served};
use crate::support::{Answer, Ran, Seen, World, assert_has};

fn fixture(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1-unfinished").join(file)
}

/// A copy of the fixture, together with the output that the release printed for it.
struct Restored {
    world: World,
    expected: Value,
}

impl Restored {
    fn new(mut world: World, expected: &str) -> Self {
        world.variables.push(SMALL_CHECKPOINTS);
        world.server.always(|seen| match seen.purpose() {
            "judge" => say(seen, r#"{"verdict": "done", "reason": "Yes."}"#),
            _ => say(seen, "So."),
        });
        Self { world, expected: serde_json::from_slice(&std::fs::read(fixture(expected)).unwrap()).unwrap() }
    }

    async fn on_sqlite() -> Self {
        let world = World::on(None).await;
        shell(r#"tar -xpzf "$1" --no-same-owner -C "$2""#, &[&fixture("home.tar.gz"), &world.root]);
        Self::new(world, "sqlite.json")
    }

    fn id(&self, title: &str) -> &str {
        let sessions = self.expected["printed"]["sessions list"].as_array().unwrap();
        sessions.iter().find(|session| session["title"] == title).unwrap()["id"].as_str().unwrap()
    }

    /// Resumes a goal until it is done, and gives the one request that the agent's model got.
    async fn resume(&self, title: &str, flags: &[&str]) -> Seen {
        let earlier = self.world.server.seen("main").len();
        let mut command = self.world.command(&["goal", "--resume", self.id(title), "--json"]);
        command.args(flags).env("SEDULO_LEARNING__SCHEDULE", "on_request");
        let ran = Ran::of(command.env("ANTHROPIC_API_KEY", "not-a-real-key")).await.exited(0);
        assert_eq!(ran.only("goal_finished")["status"], "done");
        assert_has!(self.world.server.seen("judge").pop().unwrap().body, title, "It is so");
        let mut requests = self.world.server.seen("main").split_off(earlier);
        assert_eq!(requests.len(), 1);
        requests.remove(0)
    }

    async fn resume_compacted(&self) -> Seen {
        self.resume("Compacted", &["--provider", "anthropic", "--base-url", &self.world.server.url]).await
    }
}

/// Makes a text reply in the wire format that the request used.
fn say(seen: &Seen, text: &str) -> Answer {
    if !seen.path.ends_with("/messages") {
        return Answer::text(text);
    }
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 10}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}}),
        json!({"type": "message_stop"}),
    ];
    Answer::raw(200, events.map(|event| format!("data: {event}\n\n")).concat())
}

async fn assert_opens_whole(Restored { world, expected }: &Restored) {
    for (args, printed) in expected["printed"].as_object().unwrap() {
        assert_keeps(&run(world, args).await.exited(0).json(), printed, args);
    }
    // The server's route looks back only 255 days, and the fixture grows older.
    let runtime = world.builder().build().await.unwrap();
    let usage = runtime.profile("default").unwrap().usage(u32::MAX).await.unwrap();
    assert_keeps(&json!(usage), &expected["usage"], "usage");
    runtime.shutdown(Duration::from_secs(30)).await.unwrap();
}

async fn assert_every_goal_gets_done(restored: &Restored) {
    for (title, kept) in [("Killed", "outcome unknown"), ("Limited", "zebra"), ("Waiting", "It is running.")]
    {
        let request = restored.resume(title, &[]).await;
        request.assert_calls_are_paired();
        assert_has!(request.body, kept);
    }
    let request = restored.resume_compacted().await;
    assert_has!(request.body, "Reading part 1.", "Reading part 9.", " 8250 ");
    assert!(!request.body.contains(" 1250 "), "the output that was cut has come back: {}", request.body);

    let world = &restored.world;
    let server = Served::start(world.serve_command(&[]).args(["--workspace-root", WORKSPACE])).await;
    let mut events = server.follow(&format!("{P}/sessions/{}", restored.id("Served"))).await;
    assert_eq!(events.until("goal_finished").await["status"], "done");
    assert_has!(world.server.seen("main").pop().unwrap().body, "The other half is missing.");

    let sessions = run(world, "sessions list").await.exited(0).json();
    assert_eq!(Vec::from_iter(sessions.as_array().unwrap().iter().map(|it| &it["goal"])), ["done"; 5]);
}

/// Anthropic refuses a thinking block once any message before it has changed, as compaction changes them.
async fn assert_only_thinking_since_the_compaction_is_sent(restored: &Restored) {
    let request = restored.resume_compacted().await;
    let blocks = request.messages().iter().filter_map(|message| message["content"].as_array()).flatten();
    let thinking = blocks.filter_map(|block| block["signature"].as_str().or(block["data"].as_str()));
    assert_eq!(Vec::from_iter(thinking), ["signed-after-9", "redacted-after-9"]);
}

#[tokio::test]
async fn the_home_opens_whole() {
    assert_opens_whole(&Restored::on_sqlite().await).await;
}

#[tokio::test]
async fn work_with_no_checkpoint_is_called_neither_unchanged_nor_audited() {
    let restored = Restored::on_sqlite().await;
    let (world, id) = (&restored.world, restored.id("Killed"));
    for command in ["diff", "rewind"] {
        assert_has!(world.run(&["sessions", command, id]).await.exited(2).err, "sedulo 0.1.0 ran that turn");
    }
    let resumed = world.run(&["goal", "--resume", id, "--check", "true"]).await.exited(0);
    assert_has!(resumed.err, "earlier turns have no checkpoint");
    assert_has!(
        world.run(&["sessions", "report", id]).await.exited(0).out,
        "cannot tell whether the checks were changed"
    );
}

#[tokio::test]
async fn every_goal_gets_done() {
    assert_every_goal_gets_done(&Restored::on_sqlite().await).await;
}

#[tokio::test]
async fn only_thinking_since_the_compaction_is_sent() {
    assert_only_thinking_since_the_compaction_is_sent(&Restored::on_sqlite().await).await;
}

#[cfg(feature = "postgres")]
mod postgres {
    use super::*;
    use crate::support::postgres::{new_database, sql};

    async fn restored() -> Restored {
        let database = new_database();
        sql(&database, &std::fs::read_to_string(fixture("postgres.sql")).unwrap());
        // The killed processes' leases must have lapsed even where the clock is behind the day of the dump.
        sql(&database, "UPDATE nodes SET expires = least(expires, now())");
        Restored::new(World::on(Some(database)).await, "postgres.json")
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn the_dump_opens_whole() {
        assert_opens_whole(&restored().await).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn every_goal_gets_done() {
        assert_every_goal_gets_done(&restored().await).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn only_thinking_since_the_compaction_is_sent() {
        assert_only_thinking_since_the_compaction_is_sent(&restored().await).await;
    }
}
