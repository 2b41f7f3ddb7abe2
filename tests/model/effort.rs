//! Tests how the setting `model.effort` is sent to each kind of server.

use sedulo::{Effort, Goal};
use serde_json::{Value, json};

use crate::support::{Answer, Api, Say, World, assert_has, soon, warnings};

/// Picks out the fields of a request that can carry an effort.
fn effort_in(request: &Value) -> Value {
    let names = ["reasoning_effort", "reasoning", "output_config", "thinking"];
    Value::Object(
        names.into_iter().filter_map(|name| Some((name.to_owned(), request.get(name)?.clone()))).collect(),
    )
}

#[tokio::test]
async fn each_server_gets_its_own_spelling_and_nothing_unless_asked() {
    let cases = [
        ("custom", "chat", "m", None, json!({})),
        ("anthropic", "messages", "m", None, json!({})),
        ("custom", "chat", "m", Some("high"), json!({"reasoning_effort": "high"})),
        ("ollama", "chat", "m", Some("max"), json!({"reasoning_effort": "max"})),
        ("openai", "responses", "m", Some("LOW"), json!({"reasoning": {"effort": "low"}})),
        ("anthropic", "messages", "m", Some("max"), json!({"output_config": {"effort": "max"}})),
        ("anthropic", "messages", "m", Some("none"), json!({"thinking": {"type": "disabled"}})),
        ("openrouter", "chat", "m", Some("max"), json!({"reasoning": {"effort": "xhigh"}})),
        ("custom", "chat", "deepseek-v4-pro", Some("none"), json!({"thinking": {"type": "disabled"}})),
        ("custom", "chat", "deepseek-v4-pro", Some("low"), json!({"reasoning_effort": "low"})),
    ];
    for (provider, api, model, effort, expected) in cases {
        let world = World::new().await;
        world.server.always(|_| Answer::error(401, "No."));
        let mut command = world.command(&["ask", "hi", "--provider", provider, "--model", model]);
        command.env("SEDULO_MODEL__API", api).args(effort.iter().flat_map(|level| ["--effort", level]));
        crate::support::Ran::of(&mut command).await.exited(1);
        assert_eq!(effort_in(&world.server.seen("main")[0].json), expected, "{provider} {api} {effort:?}");
    }
    assert_has!(
        World::new().await.run(&["ask", "hi", "--effort", "huge"]).await.exited(2).err,
        "none, low, medium, high or max"
    );
}

#[tokio::test]
async fn a_refused_level_gives_way_to_the_nearest_with_one_warning_and_is_remembered() {
    let cases = [
        (
            "max",
            "Unsupported value: 'reasoning_effort' does not support 'max' with this model. Supported values are: 'none', 'low', 'medium', 'high', and 'xhigh'.",
            Some("xhigh"),
        ),
        ("low", "reasoning_effort low is not supported, use one of: none, high", Some("high")),
        (
            "none",
            "Unsupported value: 'none' is not supported with this model. Supported values are: 'low', 'medium', 'high'.",
            Some("low"),
        ),
        ("max", "reasoning_effort `max` is not valid here", Some("xhigh")),
        ("high", "Unrecognized request argument supplied: reasoning_effort", None),
    ];
    for (asked, refusal, expected) in cases {
        let world = World::new().await;
        world.server.always(move |seen| match seen.json["reasoning_effort"].as_str() == expected {
            true => Answer::text("Hi."),
            false => Answer::error(400, refusal),
        });
        let session = world.open(world.builder().set("model.effort", asked)).await;
        let mut events = session.events();
        soon(session.ask("one")).await.expect(refusal);
        soon(session.ask("two")).await.unwrap();
        let warnings = warnings(&mut events);
        assert_eq!((world.server.seen("main").len(), warnings.len()), (3, 1), "{refusal}");
        assert_has!(warnings[0], asked, expected.unwrap_or("ignored"));
    }
}

#[tokio::test]
async fn no_reasoning_on_claude_falls_back_to_the_least_that_the_model_allows() {
    let accepted =
        [json!({"thinking": {"type": "between_tools"}}), json!({"output_config": {"effort": "low"}})];
    for (refused, accepted) in (1..).zip(accepted) {
        let world = World::new().await;
        world.server.always(move |seen| match effort_in(&seen.json) == accepted {
            true => Api::respond(seen, || Say::text("Hi.")),
            false => Answer::error(400, "\"thinking.type\" has a value that is not supported for this model"),
        });
        let session = world.open(world.speaking(Api::Messages).set("model.effort", "none")).await;
        soon(session.ask("one")).await.unwrap();
        soon(session.ask("two")).await.unwrap();
        assert_eq!(world.server.seen("main").len(), refused + 2);
    }
}

#[tokio::test]
async fn a_goals_own_effort_holds_for_its_turns_and_no_others() {
    let world = World::new().await;
    world.play([]);
    let session = world.open(world.builder().set("model.effort", "low")).await;
    soon(session.run_goal(Goal::new("think").effort(Effort::High))).await.unwrap();
    soon(session.ask("and now")).await.unwrap();
    let levels = |purpose| {
        Vec::from_iter(world.server.seen(purpose).iter().map(|seen| seen.json["reasoning_effort"].clone()))
    };
    assert_eq!((levels("main"), levels("judge")), (vec![json!("high"), json!("low")], vec![json!("low")]));
}
