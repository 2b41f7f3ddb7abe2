//! Tests the routes for diffs and rewinds, on one server and in a cluster.

use serde_json::json;

use crate::support::{Answer, World, assert_has};

#[tokio::test]
async fn the_api_shows_rewinds_and_undoes() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let (session, file) = (server.open().await, world.served_folder("default/default/a"));
    let (rewind, mut events) = (format!("{session}/rewind"), server.follow(&session).await);
    world.server.queue([Answer::shell("echo x > a"), Answer::text("Done.")]);
    server.ask(&session, "go").await;
    assert_has!(server.get(&format!("{session}/diff?turn=1")).await.is(200)["diff"], "+x");
    server.get(&format!("{session}/diff?turn=2")).await.is(400);
    server.post(&rewind, json!({"undo": true})).await.is(400);
    server.post(&rewind, json!({"to": 0, "saved": 1})).await.is(400);
    server.get(&format!("{rewind}?saved=1")).await.is(400);
    assert_eq!(server.get(&rewind).await.is(200), json!({"files": [{"path": "a", "change": "deleted"}]}));
    assert!(file.exists());
    assert_eq!(
        server.post(&rewind, json!({})).await.is(200),
        json!({"files": [{"path": "a", "change": "deleted"}], "saved": 1})
    );
    assert!(!file.exists());
    events.until("rewind_finished").await;
    server.post(&rewind, json!({"undo": true})).await.is(200);
    assert!(file.exists());
    assert_has!(server.get(&format!("{session}/diff")).await.is(200)["diff"], "+x");
    server.post(&format!("{session}/messages"), json!({"text": "more"})).await.is(202);
    server.post(&rewind, json!({})).await.is(409);
}

#[cfg(feature = "postgres")]
mod postgres {
    use super::*;
    use crate::server::served::Served;

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn any_node_rewinds_a_session_even_after_its_own_node_is_killed() {
        let world = World::on(Some(crate::support::postgres::new_database())).await;
        let node = async |name: &str| {
            let mut command = world.serve_command(&[]);
            command
                .env("SEDULO_HOME", world.root.join(name))
                .env("SEDULO_CHECKPOINTS__DIR", world.root.join("shared"));
            Served::start(command.env("SEDULO_SERVER__WORKSPACE_ROOTS", world.served_folder(""))).await
        };
        let (one, two) = tokio::join!(node("one"), node("two"));
        let (session, file) = (one.open().await, world.served_folder("default/default/a"));
        let rewind = format!("{session}/rewind");
        world.server.queue([Answer::shell("echo x > a"), Answer::text("Done.")]);
        one.ask(&session, "go").await;
        assert_has!(two.get(&format!("{session}/diff")).await.is(200)["diff"], "+x");
        assert_eq!(two.post(&rewind, json!({})).await.is(200)["saved"], 1);
        assert!(!file.exists());
        one.process.kill().await;
        two.post(&rewind, json!({"undo": true})).await.is(200);
        assert!(file.exists());
        two.post(&format!("{session}/messages"), json!({"text": "more"})).await.is(202);
        assert_has!(world.server.next("main").await.answer(Answer::text("Yes.")).await.body, "has rewound");
    }
}
