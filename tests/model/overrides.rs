//! Settings that override a default or one another, and the messages that tell a user or a model what to change.

use sedulo::testing::ManualClock;
use sedulo::{EventKind, Goal, RuntimeBuilder};
use serde_json::{Value, json};

use crate::support::{Answer, Api, Ran, Say, Seen, Server, World, assert_has, soon, until, warnings};

const DAY_SECONDS: i64 = 24 * 3600;
/// A section's tables for a gateway. Without them, the tests' server gets the chat format and has no price.
const TABLES: &str = "headers.X-Gate = 'token'\nextra_body.temperature = 0.25\napi = 'responses'\n\
    price.input = 2\nprice.output = 10";

fn write_settings(world: &World, text: &str) {
    std::fs::create_dir_all(&world.home).unwrap();
    std::fs::write(world.home.join("config.toml"), text).unwrap();
}

/// Whether a request has the header, the extra field and the format of `TABLES`.
fn tables_in(seen: &Seen) -> [bool; 3] {
    [seen.headers.contains_key("x-gate"), seen.json["temperature"] == 0.25, seen.path.ends_with("/responses")]
}

/// The error of one call that gets this answer and is not retried.
async fn error_for(answer: Answer) -> String {
    let world = World::new().await;
    world.server.queue([answer]);
    let session = world.open(world.builder().set("model.max_retries", 0)).await;
    soon(session.ask("hi")).await.unwrap_err().to_string()
}

#[tokio::test]
async fn cached_tokens_follow_the_users_input_price_and_not_the_catalogue() {
    // The call has 100 plain prompt tokens, 600 read from the cache, 300 written to it, and 50 of output.
    let cases: [(&[(&str, f64)], u64); 4] = [
        (&[("input", 0.0), ("output", 0.0)], 0),
        (&[("input", 1.0), ("output", 0.0)], 1000),
        (&[("input", 1.0), ("output", 0.0), ("cached_input", 0.5)], 100 + 300 + 300),
        (&[("output", 0.0)], 200 + 120 + 750),
    ];
    for (prices, micro_usd) in cases {
        let world = World::new().await;
        world.play([]);
        let listed =
            world.builder().set("model.provider", "anthropic").set("model.name", "claude-sonnet-5-5");
        let builder = prices
            .iter()
            .fold(listed, |builder, (key, price)| builder.set(format!("model.price.{key}"), price));
        let turn = soon(world.open(builder).await.ask("hi")).await.unwrap();
        assert_eq!(turn.usage.cost_micro_usd, Some(micro_usd), "{prices:?}");
    }
}

#[tokio::test]
async fn a_goal_waits_for_a_stated_reset_of_up_to_31_days() {
    for (stated_days, waited_days) in [(3, 3), (90, 31)] {
        let (world, clock) = (World::new().await, ManualClock::new());
        let stated = (stated_days * DAY_SECONDS).to_string();
        world.server.queue([Answer::error(429, "Slow down.").header("retry-after", &stated)]);
        let session = world.open(world.builder().clock(clock.clone())).await;
        let mut events = session.events();
        let _goal = session.start_goal(Goal::new("go")).await.unwrap();
        let until = until!(events, EventKind::GoalWaiting { until, .. } => until);
        assert_eq!(clock.now().duration_until(until).as_secs(), waited_days * DAY_SECONDS);
    }
}

#[tokio::test]
async fn an_error_gives_the_stated_wait_and_does_not_repeat_the_servers_advice() {
    let waiting = |status, seconds| Answer::error(status, "Not now.").header("retry-after", seconds);
    let cases = [
        (waiting(429, "259200"), "Not now; the limit resets in 3 days"),
        (waiting(429, "3690"), "Not now; the limit resets in 1 hour 1 minute 30 seconds"),
        (waiting(503, "600"), "Not now; the server asks for a wait of 10 minutes"),
        (Answer::error(429, "Not now."), "Not now; try again later, or lower `model.max_concurrency`"),
        (
            Answer::error(429, "Try again later."),
            "Try again later; if this goes on, lower `model.max_concurrency`",
        ),
        (Answer::error(503, "Please try again later."), "HTTP 503: Please try again later"),
    ];
    for (answer, ending) in cases {
        let error = error_for(answer).await;
        assert!(error.ends_with(ending), "{error}");
    }
}

#[tokio::test]
async fn the_effort_is_merged_into_the_users_own_object_unless_that_sets_it() {
    let cases = [
        (
            Api::Responses,
            "reasoning",
            json!({"summary": "auto"}),
            json!({"summary": "auto", "effort": "high"}),
        ),
        (Api::Messages, "output_config", json!({"other": 1}), json!({"other": 1, "effort": "high"})),
        (Api::Responses, "reasoning", json!({"effort": "low"}), json!({"effort": "low"})),
        (Api::Responses, "reasoning", Value::Null, Value::Null),
    ];
    for (api, field, own, expected) in cases {
        let world = World::new().await;
        world.server.always(|_| Answer::error(401, "No."));
        let builder =
            world.speaking(api).set("model.effort", "high").set("model.extra_body", json!({field: own}));
        soon(world.open(builder).await.ask("hi")).await.unwrap_err();
        let seen = world.server.seen("main").remove(0);
        assert_eq!((&seen.json[field], seen.body.matches(&format!("\"{field}\":")).count()), (&expected, 1));
    }
}

#[tokio::test]
async fn a_merged_effort_that_is_refused_gives_way_to_the_nearest_level() {
    let world = World::new().await;
    world.server.always(|seen| match seen.json["reasoning"]["effort"].as_str() {
        Some("high") => Api::respond(seen, || Say::text("Hi.")),
        _ => Answer::error(400, "reasoning.effort must be one of: low, high"),
    });
    let builder = world.speaking(Api::Responses).set("model.extra_body.reasoning.summary", "auto");
    let session = world.open(builder.set("model.effort", "max")).await;
    let mut events = session.events();
    soon(session.ask("hi")).await.unwrap();
    assert_eq!(world.server.seen("main")[1].json["reasoning"], json!({"summary": "auto", "effort": "high"}));
    assert_eq!(warnings(&mut events), ["the model does not take the effort `max`, so it gets `high`"]);
}

#[tokio::test]
async fn the_files_tables_are_not_used_with_a_server_that_an_override_or_a_variable_names() {
    let (world, gateway) = (World::new().await, Server::start().await);
    world.play([]);
    let url = world.server.url.as_str();
    let at = |address: &str| format!("base_url = '{address}'");
    let overridden = || world.builder();
    let by_variable =
        || world.bare().set("learning.enabled", false).environment([("SEDULO_MODEL__BASE_URL", url)]);
    let cases: [(String, RuntimeBuilder, bool); 8] = [
        (at(&gateway.url), overridden(), false),
        (at(&gateway.url), by_variable(), false),
        (at(&url.replace("http:", "https:")), overridden(), false),
        (format!("provider = 'custom'\n{}", at(url)), overridden().set("model.provider", "openai"), false),
        ("provider = 'openai'".to_owned(), overridden(), false),
        (at(&format!("{url}/another/path")), overridden(), true),
        ("provider = 'custom'".to_owned(), by_variable(), true),
        (String::new(), overridden(), true),
    ];
    for (server, builder, applies) in cases {
        write_settings(&world, &format!("[model]\nname = 'unlisted'\n{server}\n{TABLES}"));
        let turn = soon(world.open(builder).await.ask("hi")).await.unwrap();
        let seen = world.server.seen("main").pop().unwrap();
        assert_eq!((tables_in(&seen), turn.cost_usd.is_some()), ([applies; 3], applies), "{server}");
    }
}

#[tokio::test]
async fn the_tables_of_a_profile_a_judge_and_the_environment_stay_with_their_server_too() {
    let (world, other) = (World::new().await, Server::start().await);
    let (own, url) = (&world.server.url, other.url.as_str());
    write_settings(
        &world,
        &format!(
            "[model]\nbase_url = '{own}'\n[auxiliary.goal_judge]\n{TABLES}\n[profiles.work.model]\n{TABLES}"
        ),
    );
    world.play([]);
    other.always(|seen| match seen.purpose() {
        "judge" => Answer::verdict("done", "Yes."),
        _ => Answer::text("Done."),
    });
    for (server, flags, applies) in [(&world.server, vec![], true), (&other, vec!["--base-url", url], false)]
    {
        let mut command = world.command(&["goal", "go", "--profile", "work"]);
        Ran::of(command.args(flags).env("SEDULO_MODEL__HEADERS__X_JOB", "7")).await.exited(0);
        for seen in ["main", "judge"].map(|purpose| server.seen(purpose).remove(0)) {
            assert_eq!((tables_in(&seen), seen.headers.contains_key("x-job")), ([applies; 3], applies));
        }
    }
}

#[tokio::test]
async fn an_address_without_a_scheme_and_one_with_a_password_get_different_errors() {
    let world = World::new().await;
    let url = &world.server.url;
    let cases = [
        (url.replace("http://", ""), "its scheme (http:// or https://) is missing", "password"),
        (url.replace("http://", "http://me:hunter2@"), "holds a user name or a password", "hunter2"),
        (url.replace("http://", "ftp://"), "is not an http or https address; write it like", "missing"),
    ];
    for (address, said, unsaid) in cases {
        let mut command = world.command(&["ask", "hi"]);
        command.env_remove("SEDULO_MODEL__BASE_URL").env("OPENAI_BASE_URL", address);
        let error = Ran::of(&mut command).await.exited(2).err;
        assert_has!(error, "OPENAI_BASE_URL", said);
        assert!(!error.contains(unsaid), "{error}");
    }
}

#[tokio::test]
async fn messages_say_the_model_only_when_it_has_no_name() {
    assert_has!(error_for(Answer::error(500, "Oops.")).await, "the model at http://");
    let world = World::new().await;
    world.server.queue([Answer::error(401, "No.")]);
    let named = world.open(world.builder().set("model.name", "qwen3")).await;
    assert_has!(soon(named.ask("hi")).await.unwrap_err(), "qwen3 at http://");
}

#[tokio::test]
async fn search_files_quotes_the_invalid_pattern_that_it_was_given() {
    let result = World::new().await.call("search_files", json!({"pattern": "_char_value("})).await;
    assert_has!(result.text, "unclosed group in `_char_value(`");
    assert!(result.failed && !result.text.contains("(?:"), "{}", result.text);
}

#[tokio::test]
async fn patch_says_how_many_matches_it_replaced() {
    let world = World::new().await;
    world.write("f", "a\nb\nb\n");
    let replace = |old| json!({"path": "f", "old_string": old, "new_string": "c", "replace_all": true});
    assert_has!(world.call("patch", replace("a")).await.text, "Replaced 1 match in f");
    assert_has!(world.call("patch", replace("b")).await.text, "Replaced 2 matches in f.");
}
