//! Tests connecting to PostgreSQL: finding the database, and creating the schema.

use futures_util::future::join_all;

use super::world;
use crate::support::{Ran, assert_has};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_start_together_migrate_once_and_an_older_one_refuses() {
    let world = world().await;
    for ran in join_all([(); 6].map(|()| world.run(&["sessions", "list"]))).await {
        ran.exited(0);
    }
    assert_eq!(world.sql("SELECT version FROM format; SELECT count(*) FROM nodes"), "2\n0");
    let _node = world.node("one", &[]).await;
    world.sql("UPDATE format SET version = 99");
    assert_has!(world.run(&["sessions", "list"]).await.exited(1).err, "format 99", "upgrade sedulo");
    world.until_nodes_alive(0).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_missing_database_is_named() {
    let world = world().await;
    let missing = world.database.as_ref().unwrap().replace("/test_", "/missing_");
    assert_has!(
        Ran::of(world.command(&["memory", "list"]).env("SEDULO_STORAGE__URL", missing)).await.exited(1).err,
        "does not exist"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_demo_stays_out_of_the_database() {
    let world = world().await;
    world.run(&["demo"]).await.exited(0);
    assert_eq!(world.run(&["sessions", "list", "--json"]).await.json(), serde_json::json!([]));
}
