//! Tests which environment variables commands get.

use super::{MARKER, PASSWORD, assert_hides, assert_not_stored, token};
use crate::support::{Answer, Ran, World, assert_has};

/// Runs `env` and then `more` as the agent, with these variables, and gives what the model is sent.
async fn printed(world: &World, variables: &[(&str, &str)], more: &str) -> String {
    world.server.queue([Answer::shell(&format!("env; {more}")), Answer::text("ok")]);
    let mut command = world.command(&["ask", "go"]);
    command.env("NO_PROXY", "127.0.0.1").envs(variables.iter().copied());
    Ran::of(&mut command).await.exited(0);
    world.server.seen("main").pop().unwrap().last_text().to_owned()
}

#[track_caller]
fn assert_withheld(printed: &str, variables: &[(&str, &str)]) {
    for (name, _) in variables {
        assert!(!printed.contains(&format!("\n{name}=")), "{name} is in:\n{printed}");
    }
}

#[tokio::test]
async fn secret_variables_are_withheld_and_ordinary_ones_arrive() {
    let (world, github) = (World::new().await, token("ghp_", 36));
    let secret = [
        ("GITHUB_TOKEN", "made-up-token-17"),
        ("DB_PASSWORD", PASSWORD),
        ("PGPASSWORD", "postgres"),
        ("MYSQL_PWD", "123456"),
        ("AWS_SECRET_ACCESS_KEY", "/k7MDENG/bPxRfiCY9madeup"),
        ("SECRET_KEY_BASE", "abc"),
        ("npm_config__authToken", "made-up-npm-18"),
        ("DATABASE_URL", "postgres://app:swordfish@db/app"),
        ("CONNECTION", "Server=db;User Id=app;Password=Tr0ub4dor;"),
        ("SLACK_WEBHOOK_URL", "https://chat.example.com/hooks/0123456789abcdef01"),
        ("INNOCENT", &github),
        ("COPY", "again made-up-token-17"),
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_VALUE_0", "Authorization: Bearer made-up-header-19"),
    ];
    let ordinary = [
        ("RUSTFLAGS", "-C debuginfo=0 --cfg key=value"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-AbC123/agent.7"),
        ("MAX_TOKENS", "4096"),
        ("GIT_AUTHOR_NAME", "Ann"),
        ("GIT_CONFIG_KEY_0", "http.extraHeader"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/google.json"),
        ("DB_PASSWORD_FILE", "/run/secrets/db"),
        ("PGUSER", "postgres"),
        ("REDIS_URL", "redis://cache:6379/0"),
        ("COMMIT", "3f786850e387550fdab836ed7e6dc881de23001b"),
    ];
    world.write("log", format!("tried {PASSWORD} and made-up-token-17 as postgres\n"));
    let printed = printed(&world, &[&secret[..], &ordinary[..]].concat(), "cat log").await;
    assert_withheld(&printed, &secret);
    for (name, value) in ordinary {
        assert_has!(printed, &format!("\n{name}={value}\n"));
    }
    assert_has!(printed, "\nPWD=", &format!("tried {MARKER}"), "] as postgres");
    assert_hides(&printed, &[PASSWORD, "made-up-token-17"]);
    assert_not_stored(&world, &[PASSWORD, "made-up-token-17"]);
}

#[tokio::test]
async fn a_proxy_and_a_package_index_arrive_with_their_passwords_masked() {
    let world = World::new().await;
    let index = format!("https://ann:{PASSWORD}@packages.example.com/simple");
    let variables = [("FTP_PROXY", "ann:swordfish@proxy.example.com:3128"), ("PIP_INDEX_URL", &index)];
    let printed = printed(&world, &variables, "echo $FTP_PROXY $PIP_INDEX_URL > got").await;
    assert_eq!(world.read("got"), format!("{} {index}\n", variables[0].1));
    assert_has!(printed, &format!("PIP_INDEX_URL=https://ann:{MARKER}"), "]@proxy.example.com:3128");
    assert_hides(&printed, &[PASSWORD, "swordfish"]);
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn the_variables_of_an_mcp_server_reach_only_that_server() {
    let world = World::new().await;
    let settings = format!(
        "[mcp_servers.vault]\ncommand = 'sh'\nargs = ['-c', 'echo $TOKEN > \"$0\"', '${{HOME}}/work/got']\n\
         env = {{ TOKEN = '${{VAULT_DOOR}}', SHORT = '${{PLAIN}}', API_KEY = 'written-in-the-file-3' }}\n\
         [profiles.other.mcp_servers.tracker]\nurl = '{}'\nheaders.Authorization = 'Bearer ${{TRACKER}}'\n",
        world.server.url
    );
    world.put("config.toml", settings);
    let variables = [("VAULT_DOOR", "made-up-vault-1"), ("PLAIN", "abc"), ("TRACKER", "made-up-tracker-2")];
    world.write("log", "written-in-the-file-3 made-up-tracker-2");
    let printed = printed(&world, &variables, "cat got log").await;
    assert_eq!(world.read("got"), "made-up-vault-1\n");
    assert_withheld(&printed, &variables);
    assert_hides(&printed, &["made-up-vault-1", "made-up-tracker-2", "written-in-the-file-3"]);
    assert_has!(printed, "\nHOME=/");
}
