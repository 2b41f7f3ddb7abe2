//! Tests searching, exporting and deleting sessions.

use sedulo::{MemoryTarget, Purpose, Reply, Speaker};
use serde_json::json;

use crate::support::{Agent, Answer, World, assert_has, soon, tree};

async fn say(agent: &Agent, text: &str) {
    agent.script(Purpose::Main, [Reply::text("ok")]);
    soon(agent.session.ask(text)).await.unwrap();
}

#[tokio::test]
async fn any_text_is_a_query_and_a_search_sees_all_that_came_before() {
    let world = World::new().await;
    let agent = world.agent().await;
    let cases = [
        ("The bug is in src/parser.py, line 4.", &["parser.py", "\"parser.py", "bugs"][..]),
        ("Tôi thích cà phê sữa đá.", &["cà phê", "ca phe", "ca\u{300} phe\u{302}", "ĐÁ"]),
        ("我们明天去北京开会", &["北京", "开会"]),
        ("Use NEAR(a b) AND -x* 📦 here", &["NEAR(a", "AND", "-x*", "📦"]),
    ];
    for (turn, (text, queries)) in (1..).zip(cases) {
        say(&agent, text).await;
        for query in queries {
            let hits = agent.profile.search(query, 9).await.unwrap();
            assert_eq!(
                (hits.len(), hits[0].turn, hits[0].snippet.as_str()),
                (1, Some(turn), text),
                "{query}"
            );
        }
    }
    for query in [
        "",
        "\"",
        "*",
        "'; DROP TABLE words; --",
        "京北",
        "py.parser",
        "\0",
        &"x ".repeat(9000).replace('x', "zz"),
    ] {
        assert_eq!(agent.profile.search(query, 9).await.unwrap(), [], "{query}");
    }
}

#[tokio::test]
async fn results_are_ranked_and_cover_notes() {
    let world = World::new().await;
    let agent = world.agent().await;
    for text in [
        &format!("{} deploy it to staging {}", "filler ".repeat(200), "more ".repeat(200)),
        "deploy staging",
        "deploy only",
    ] {
        say(&agent, text).await;
    }
    let hits = agent.profile.search("staging deploy", 9).await.unwrap();
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.turn)), [Some(2), Some(1)]);
    assert_has!(hits[1].snippet, "deploy it to staging");
    assert_eq!(agent.profile.search("only nonsense", 9).await.unwrap()[0].turn, Some(3));

    agent.profile.memory().add(MemoryTarget::User, "Once used Subversion.").await.unwrap();
    agent.profile.memory().remove(MemoryTarget::User, "Subversion").await.unwrap();
    assert_eq!(agent.profile.search("subversion", 9).await.unwrap()[0].speaker, Speaker::Note);
    assert_has!(world.run(&["sessions", "search", "subversion"]).await.exited(0).out, "notes/", "Once used");
}

#[tokio::test]
async fn the_tool_finds_and_reads_earlier_turns_but_none_of_another_profile_or_thread() {
    let world = World::new().await;
    let agent = world.agent().await;
    let private = agent.of(agent.profile.clone().in_thread("ops")).await;
    let stranger = agent.of(agent.runtime.profile("other").unwrap()).await;
    for (who, text) in
        [(&agent, "marker in the open"), (&private, "marker of ops"), (&stranger, "marker of a stranger")]
    {
        say(who, text).await;
    }
    let (later, search) = (agent.next_session().await, json!({"query": "marker"}));
    let found = later.ok("session_search", search.clone()).await;
    assert_eq!((found.matches("marker").count(), found.contains(agent.session.id().as_str())), (1, true));
    assert_eq!(private.next_session().await.ok("session_search", search).await.matches("marker").count(), 2);
    let read = |who: &Agent| json!({"session_id": who.session.id(), "turn": 1});
    assert_has!(later.ok("session_search", read(&agent)).await, "the user:\n| marker in the open");
    later.refused("session_search", read(&private)).await;
    later.refused("session_search", read(&stranger)).await;
}

#[tokio::test]
async fn export_gives_markdown_or_a_message_a_line() {
    let world = World::new().await;
    world.server.queue([Answer::shell("echo '```'"), Answer::text("Shown.")]);
    let id = world.run(&["ask", "Show a fence.", "--json"]).await.session();
    let markdown = world.run(&["sessions", "export", &id]).await.exited(0).out;
    assert_has!(markdown, "# Show a fence.", "## user", "````\nexit code 0\n```\n````");
    let lines = world.run(&["sessions", "export", &id, "--format", "jsonl"]).await.events();
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| line["role"].as_str().unwrap())),
        ["user", "assistant", "tool", "assistant"]
    );
}

#[tokio::test]
async fn delete_leaves_no_byte_of_a_session_or_its_children_and_search_goes_on() {
    let world = World::new().await;
    let agent = world.agent().await;
    say(&agent, "kept words").await;
    let doomed = agent.next_session().await;
    doomed.script(
        Purpose::Main,
        [Reply::call("delegate_task", json!({"goal": "zqxjmarker"})), Reply::text("zqxjmarker")],
    );
    say(&doomed, &format!("zqxjmarker {}zqxjmarker", "long ".repeat(9000))).await;
    assert_eq!(agent.profile.search("zqxjmarker", 9).await.unwrap().len(), 5);
    let id = doomed.session.id().as_str();
    assert_has!(world.run(&["sessions", "delete", id]).await.exited(1).err, "in use");

    crate::support::eventually(|| agent.runtime.stats().live_sessions == 2).await;
    agent.profile.delete_session(id).await.unwrap();
    say(&agent, "later words").await;
    assert_eq!(agent.profile.search("words", 9).await.unwrap().len(), 2);
    world.run(&["sessions", "show", id]).await.exited(2);
    for (path, (_, bytes)) in tree(&world.home) {
        assert!(!bytes.windows(5).any(|part| part == b"qxjma"), "{path:?}");
    }
}
