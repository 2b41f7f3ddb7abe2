//! Tests that a key goes only to the server that it was set for, whichever source of settings chooses the server.

use crate::support::{Answer, Ran, Server, World, assert_has};

/// Runs `sedulo` with two model servers, whose addresses stand for `<A>` and `<B>`. The words are arguments, or
/// variables if they hold `=`. Gives the server and the key of the last request with this purpose.
async fn sent(purpose: &str, settings: &str, words: &str) -> String {
    let (world, other) = (World::new().await, Server::start().await);
    let servers = [("A", &world.server), ("B", &other)];
    for (_, server) in servers {
        server.always(|seen| match seen.purpose() {
            "judge" => Answer::verdict("done", "Yes."),
            _ => Answer::text("Done."),
        });
    }
    let fill = |text: &str| text.replace("<A>", &world.server.url).replace("<B>", &other.url);
    world.put("config.toml", fill(settings));
    let mut command = world.command(&[if purpose == "judge" { "goal" } else { "ask" }, "go", "--model", "m"]);
    command.env_remove("SEDULO_MODEL__BASE_URL").env("SEDULO_LEARNING__ENABLED", "false");
    command.envs([("NAMED", "named"), ("SECOND", "second"), ("OPENAI_API_KEY", "usual")]);
    for word in words.split_whitespace().map(fill) {
        match word.split_once('=') {
            Some((name, value)) => command.env(name, value),
            None => command.arg(&word),
        };
    }
    Ran::of(&mut command).await.exited(0);
    let requests = servers.iter().filter_map(|(name, server)| {
        let seen = server.seen(purpose).pop()?;
        Some(format!(
            "{name} {}",
            seen.headers.get("authorization").map_or("none", |key| &key["Bearer ".len()..])
        ))
    });
    Vec::from_iter(requests).join(", ")
}

const NAMED_AT_A: &str = "[model]\nbase_url = '<A>'\napi_key_env = 'NAMED'\n";
const USUAL_AT_A: &str = "[model]\nprovider = 'openai'\nbase_url = '<A>'\n";
const NAMED_ALONE: &str = "[model]\napi_key_env = 'NAMED'\n";

#[tokio::test]
async fn a_profile_on_another_server_inherits_neither_key_nor_address() {
    for (top, own, expected) in [
        (NAMED_AT_A, "provider = 'custom'\nbase_url = '<B>'", "B none"),
        (NAMED_ALONE, "provider = 'custom'\nbase_url = '<B>'", "B none"),
        (USUAL_AT_A, "base_url = '<B>'", "B none"),
        (NAMED_AT_A, "provider = 'openai'", "B usual"),
        (NAMED_AT_A, "base_url = '<B>'\napi_key_env = 'SECOND'", "B second"),
        (NAMED_AT_A, "base_url = '<A>/'", "A named"),
        (NAMED_AT_A, "provider = 'custom'", "A named"),
    ] {
        let settings = format!("{top}[profiles.work.model]\n{own}");
        assert_eq!(
            sent("main", &settings, "--profile work OPENAI_BASE_URL=<B>").await,
            expected,
            "{settings}"
        );
    }
}

#[tokio::test]
async fn a_flag_or_a_variable_takes_no_key_to_another_server() {
    let by_variables = "SEDULO_MODEL__BASE_URL=<A> SEDULO_MODEL__API_KEY_ENV=NAMED --base-url <B>";
    for (settings, words, expected) in [
        (NAMED_AT_A, "--base-url <B>", "B none"),
        (NAMED_AT_A, "SEDULO_MODEL__BASE_URL=<B>", "B none"),
        (NAMED_AT_A, "--provider openai OPENAI_BASE_URL=<B>", "B usual"),
        (USUAL_AT_A, "--base-url <B>", "B none"),
        ("[model]\nprovider = 'openai'\napi_key_env = 'NAMED'", "--base-url <B>", "B none"),
        ("", by_variables, "B none"),
    ] {
        assert_eq!(sent("main", settings, words).await, expected, "{settings} {words}");
    }
}

#[tokio::test]
async fn a_key_with_no_address_beside_it_goes_to_the_address_that_is_given() {
    for (settings, words, expected) in [
        (NAMED_ALONE, "--base-url <B>", "B named"),
        (NAMED_AT_A, "--base-url <A>", "A named"),
        (NAMED_AT_A, "--base-url <B> SEDULO_MODEL__API_KEY_ENV=SECOND", "B second"),
        (USUAL_AT_A, "--base-url <B> --provider openai", "B usual"),
        ("[model]\nprovider = 'openai'", "--base-url <B>", "B usual"),
        ("", "--provider openai SEDULO_MODEL__BASE_URL=<B>", "B usual"),
    ] {
        assert_eq!(sent("main", settings, words).await, expected, "{settings} {words}");
    }
}

#[tokio::test]
async fn the_judges_key_stays_with_its_server_too() {
    let judge = "[auxiliary.goal_judge]\napi_key_env = 'SECOND'\n";
    let profile = "[profiles.work.model]\nbase_url = '<B>'";
    for (settings, words, expected) in [
        (format!("{NAMED_AT_A}{judge}"), "", "A second"),
        (format!("{NAMED_AT_A}{judge}"), "--base-url <B>", "B none"),
        (format!("{NAMED_AT_A}{judge}{profile}"), "--profile work", "B none"),
        (format!("{NAMED_AT_A}{judge}base_url = '<A>'"), "--base-url <B>", "A second"),
        (format!("{NAMED_AT_A}{judge}"), "SEDULO_AUXILIARY__GOAL_JUDGE__BASE_URL=<B>", "B none"),
    ] {
        assert_eq!(sent("judge", &settings, words).await, expected, "{settings} {words}");
    }
}

#[tokio::test]
async fn a_key_that_is_not_sent_and_the_variable_of_a_token_are_kept_from_commands() {
    let world = World::new().await;
    let settings = "server.token = '${ONE}'\n[model]\nbase_url = 'http://127.0.0.1:1'\napi_key_env = 'TWO'\n\
        headers.X-Gate = '${THREE}'";
    world.put("config.toml", settings);
    world.server.queue([Answer::shell("echo \"[$ONE$TWO$THREE]\""), Answer::error(401, "Who?")]);
    let mut command = world.command(&["ask", "hi"]);
    let ran = Ran::of(command.envs([("ONE", "1"), ("TWO", "2"), ("THREE", "3")])).await.exited(1);
    assert_has!(world.server.seen("main")[1].last_text(), "[]");
    assert_has!(ran.err, "no key was sent", "beside this server's address");
}
