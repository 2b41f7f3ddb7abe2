//! Tests the limit on what a goal may cost.

use serde_json::json;

use crate::support::{Answer, World, assert_has};

/// With these prices, each answer costs one dollar.
const PRICES: &str = "[model.price]\ninput = 1000\noutput = 0\n";

fn paid(mut answer: Answer) -> Answer {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 1}});
    answer.body.splice(0..0, format!("data: {usage}\n\n").into_bytes());
    answer
}

#[tokio::test]
async fn the_agent_the_judge_and_sub_agents_draw_on_one_budget() {
    let world = World::new().await;
    world.write("../home/config.toml", PRICES);
    let mut looks = 0..;
    let first = [
        Answer::text("Started."),
        Answer::verdict("continue", "More."),
        Answer::call("delegate_task", json!({"goal": "work"})),
    ];
    let mut first = first.into_iter();
    world.server.always(move |seen| {
        paid(first.next().unwrap_or_else(|| match seen.purpose() {
            "judge" => Answer::verdict("continue", "More."),
            _ => Answer::shell(&format!("echo {:?}", looks.next())),
        }))
    });
    let finished =
        world.run(&["goal", "g", "--max-cost", "4.50", "--json"]).await.exited(3).only("goal_finished");
    // The sub-agent's second call passes the limit, and the turn still gets its verdict.
    assert_eq!((finished["cost_usd"].as_f64(), world.server.seen("main").len()), (Some(6.0), 4));
    assert_has!(finished["reason"], "cost budget");
}

#[tokio::test]
async fn without_a_price_it_is_refused_before_any_call() {
    let world = World::new().await;
    assert_has!(world.run(&["goal", "g", "--max-cost", "1"]).await.exited(2).err, "`model.price.input`");
    world.write("../home/config.toml", PRICES);
    let other_judge = world.run(&["goal", "g", "--max-cost", "1", "--judge-model", "other"]).await.exited(2);
    assert_has!(other_judge.err, "`auxiliary.goal_judge.price.input`");
    assert_has!(world.run(&["goal", "g", "--max-cost", "0"]).await.exited(2).err, "above zero");
    assert!(world.server.seen("main").is_empty());
}
