//! Tests how tokens are counted and priced. For each call, the stand-in services report 50 tokens of output and 1,000
//! prompt tokens, of which 600 are read from the cache and 300 are written to it.

use sedulo::{Goal, RuntimeBuilder, Usage};
use serde_json::{Value, json};

use crate::support::{Answer, Api, Ran, Say, World, assert_has, soon};

fn priced(builder: RuntimeBuilder) -> RuntimeBuilder {
    builder.set("model.price.input", 2).set("model.price.output", 10)
}

async fn usage_of(builder: impl FnOnce(&World) -> RuntimeBuilder, last_chunk: Value) -> Usage {
    let world = World::new().await;
    let said = json!({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]});
    world.server.queue([Answer::events([said, last_chunk])]);
    soon(world.open(builder(&world)).await.ask("hi")).await.unwrap().usage
}

#[tokio::test]
async fn each_token_is_charged_at_one_price_in_every_format() {
    for api in Api::ALL {
        let world = World::new().await;
        world.play([]);
        let cached = priced(world.speaking(api))
            .set("model.price.cached_input", 0.2)
            .set("model.price.cache_write", 2.5);
        let turn = soon(world.open(cached).await.ask("hi")).await.unwrap();
        assert_eq!(
            (turn.usage.input_tokens, turn.usage.cached_tokens, turn.usage.cache_write_tokens),
            (1000, 600, 300)
        );
        assert_eq!(
            (turn.usage.cost_micro_usd, turn.cost_usd),
            (Some(200 + 120 + 750 + 500), Some(0.00157)),
            "{api:?}"
        );
        let turn = soon(world.open(priced(world.speaking(api))).await.ask("hi")).await.unwrap();
        assert_eq!(turn.cost_usd, Some(0.0025), "a missing cache price means the input price");
    }
}

#[tokio::test]
async fn a_goal_on_a_known_model_says_what_it_cost_with_its_judge_and_an_unknown_one_says_nothing() {
    let world = World::new().await;
    world.play([]);
    let known = ["goal", "go", "--provider", "anthropic", "--model", "claude-sonnet-5-5"];
    let ran = world.run(&[&known[..], &["--json"]].concat()).await.exited(0);
    assert_eq!(ran.only("turn_finished")["cost_usd"], 0.00157);
    assert_eq!(
        [&ran.only("goal_finished")["cost_usd"], &ran.only("goal_finished")["usage"]["cost_usd"]],
        [0.00314; 2]
    );
    assert_has!(world.run(&known).await.exited(0).err, "$0.0031");

    assert!(!world.run(&["goal", "go", "--json"]).await.exited(0).out.contains("cost_usd"));
    let partly = world.run(&[&known[..], &["--json", "--judge-model", "unlisted"]].concat()).await.exited(0);
    assert_eq!(
        partly.only("goal_finished").get("cost_usd"),
        None,
        "a part of the cost must not pass for the whole"
    );
}

#[tokio::test]
async fn the_cost_survives_a_restart_and_is_summed_by_day() {
    let world = World::new().await;
    world.write("a", "text");
    world.play([Say::read("a")]);
    let runtime = priced(world.builder()).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    soon(session.run_goal(Goal::new("go"))).await.unwrap();
    runtime.shutdown(std::time::Duration::from_secs(30)).await.unwrap();

    let runtime = world.builder().build().await.unwrap();
    let resumed = runtime.resume_session(session.id()).await.unwrap();
    assert_eq!(resumed.usage().await.unwrap().spent.cost_usd(), Some(0.0075));
    let days = runtime.profile("default").unwrap().usage(2).await.unwrap();
    let mut total = Usage::default();
    days.iter().for_each(|day| total += day.usage);
    assert_eq!((total.cost_usd(), total.cache_write_tokens), (Some(0.0075), 900));
}

#[tokio::test]
async fn a_long_prompt_has_its_own_price_and_a_stated_charge_beats_the_catalogue() {
    let gpt = |world: &World| world.builder().set("model.provider", "openai").set("model.name", "gpt-5.5");
    let counted = |prompt: u64| json!({"usage": {"prompt_tokens": prompt, "completion_tokens": 1000}});
    assert_eq!(usage_of(gpt, counted(100_000)).await.cost_usd(), Some(0.53));
    assert_eq!(usage_of(gpt, counted(300_000)).await.cost_usd(), Some(3.045));
    assert_eq!(
        usage_of(|world| gpt(world).set("model.price.output", 0), counted(100_000)).await.cost_usd(),
        Some(0.5)
    );
    let charged = json!({"usage": {"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.0123}});
    assert_eq!(usage_of(gpt, charged).await.cost_usd(), Some(0.0123));
}

#[tokio::test]
async fn a_local_server_that_answers_to_a_hosted_models_name_has_no_price() {
    let local = |world: &World| {
        world.server.page("/props?model=gpt-5.5", json!({"default_generation_settings": {"n_ctx": 20_000}}));
        world.builder().set("model.name", "gpt-5.5")
    };
    assert_eq!(usage_of(local, json!({})).await.cost_usd(), None);
}

#[tokio::test]
async fn usage_is_read_as_xai_and_groq_report_it() {
    let with_total = |total: u64| {
        let details = json!({"reasoning_tokens": 290});
        json!({"usage": {"prompt_tokens": 10, "completion_tokens": 300, "total_tokens": total, "completion_tokens_details": details}})
    };
    assert_eq!(usage_of(World::builder, with_total(600)).await.output_tokens, 590);
    assert_eq!(usage_of(World::builder, with_total(310)).await.output_tokens, 300);
    let groq =
        usage_of(World::builder, json!({"x_groq": {"usage": {"prompt_tokens": 10, "completion_tokens": 3}}}))
            .await;
    assert_eq!((groq.total(), groq.estimated), (13, false));
}

#[tokio::test]
async fn a_price_that_cannot_be_used_is_refused() {
    let world = World::new().await;
    for (value, remedy) in [("2", "needs both `input` and `output`"), ("-1", "dollars for a million tokens")]
    {
        assert_has!(
            Ran::of(world.command(&["ask", "hi"]).env("SEDULO_MODEL__PRICE__INPUT", value))
                .await
                .exited(2)
                .err,
            remedy
        );
    }
}
