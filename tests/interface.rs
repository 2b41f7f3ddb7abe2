//! Snapshots of the help pages, the OpenAPI document and the events, so that a change to them shows in review. They may
//! grow, but nothing that was released may go or change its meaning. Run with `INSTA_UPDATE=always` to rewrite them.

use crate::support::{Answer, Ran, World, remember};

#[tokio::test]
async fn help() {
    let (world, mut pending, mut all) = (World::new().await, vec![String::new()], String::new());
    while let Some(command) = pending.pop() {
        let page =
            world.run(&Vec::from_iter(command.split_whitespace().chain(["--help"]))).await.exited(0).out;
        let listed = page
            .split("Commands:\n")
            .skip(1)
            .flat_map(|rest| rest.lines().take_while(|line| !line.is_empty()));
        let names = listed
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help"].contains(name));
        pending.extend(Vec::from_iter(names.map(|name| format!("{command} {name}"))).into_iter().rev());
        // Every page lists the global options, and the snapshot keeps them only on the first.
        let own = page.split("\n\n").filter(|part| command.is_empty() || !part.starts_with("Global options"));
        all += &format!("$ sedulo{command} --help\n{}\n\n", Vec::from_iter(own).join("\n\n").trim_end());
    }
    insta::assert_snapshot!(all);
}

/// The OpenAPI document also holds the schema of every kind of event.
#[tokio::test]
async fn openapi() {
    let mut document = World::new().await.serve(&[]).await.get("/openapi.json").await.is(200);
    document["info"]["version"].take();
    document.sort_all_objects();
    insta::assert_snapshot!(serde_json::to_string_pretty(&document).unwrap());
}

#[tokio::test]
async fn events() {
    let world = World::new().await;
    world.server.queue([
        Answer::error(500, "busy"),
        Answer::text("Not yet."),
        Answer::call("write_file", r#"{"content":"x","path":"a"}"#),
        Answer::text("Written."),
        Answer::text("No verdict."),
        Answer::text("Still."),
        Answer::text(r#"{"verdict": "wait", "wait_for_seconds": 0.001, "reason": "Soon."}"#),
        Answer::text("Now."),
        Answer::verdict("done", "It is there."),
        Answer::call("memory", remember("Likes tea.")),
        Answer::text("Saved."),
    ]);
    world.put("config.toml", "unrelated = 1");
    let mut goal = world.command(&["goal", "write a", "--check", "test -e a", "--json"]);
    let goal = Ran::of(goal.env("SEDULO_LEARNING__ENABLED", "false")).await.exited(0);
    let review = world.run(&["review", "--json"]).await.exited(0);
    let filters = vec![
        (r#""(session|workspace|until|call_id|id)":"[^"]*""#, r#""$1":"…""#),
        (r#""(\w+_tokens|\w*seconds)":[\d.]+"#, r#""$1":0"#),
        (r#""text":"(Goal:|\[From)(\\.|[^"])*""#, r#""text":"…""#),
        (r#""message":"/[^"]*/config"#, r#""message":"…/config"#),
        (r"127\.0\.0\.1:\d+", "…"),
    ];
    insta::with_settings!({filters => filters}, { insta::assert_snapshot!(goal.out + &review.out) });
}
