//! Tests connecting to PostgreSQL: the URL, TLS, and creating the schema.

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
async fn tls_is_as_sslmode_asks_and_no_error_shows_the_password() {
    let (world, folder) = (world().await, std::env::var("TEST_POSTGRES_FOLDER").unwrap());
    let url = |host: &str, query: &str| {
        let base = world.database.as_ref().unwrap().replace("@127.0.0.1", &format!(":hunter2@{host}"));
        format!("{base}?{}", query.replace("ROOT", &format!("sslrootcert={folder}")))
    };
    let encrypted = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'sedulo' AND datname = current_database()";
    for (host, query, outcome) in [
        ("127.0.0.1", "sslmode=disable", Ok("f")),
        ("127.0.0.1", "", Ok("t")),
        ("127.0.0.1", "sslmode=require", Ok("t")),
        ("127.0.0.1", "sslmode=verify-ca&ROOT/root.crt", Ok("t")),
        ("localhost", "sslmode=verify-full&ROOT/root.crt", Ok("t")),
        ("127.0.0.1", "sslmode=verify-full&ROOT/root.crt", Err("not valid for name")),
        ("localhost", "sslmode=verify-full&ROOT/other.crt", Err("UnknownIssuer")),
        ("localhost", "sslmode=require&ROOT/other.crt", Err("UnknownIssuer")),
        ("localhost", "sslmode=verify-full&ROOT/none.crt", Err("sslrootcert")),
        ("localhost", "sslmode=strict", Err("verify-full")),
        ("localhost", "colour=blue", Err("colour")),
    ] {
        match (world.bare().set("storage.url", url(host, query)).build().await, outcome) {
            (Ok(runtime), Ok(expected)) => {
                crate::server::served::until_true(async || world.sql(encrypted) == expected).await;
                runtime.shutdown(std::time::Duration::from_secs(10)).await.unwrap();
            }
            (Err(error), Err(cause)) => assert!(
                error.to_string().contains(cause) && !error.to_string().contains("hunter2"),
                "{query}: {error}"
            ),
            (found, _) => panic!("{query}: {found:?}"),
        }
    }
    let missing = url("127.0.0.1", "").replace("/test_", "/missing_");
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
