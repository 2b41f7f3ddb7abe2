//! Tests that a rewrite of `AGENT.md` that needs no approval can always be taken back.

use sedulo::{Purpose, Reply};
use serde_json::json;

use crate::support::{Agent, World, assert_has};

async fn rewrite(agent: &Agent, text: &str) -> sedulo::CuratorRun {
    agent.prompt().await;
    let turns = json!([{"session": agent.session.id(), "turn": 1}]);
    let answer = json!({"files": {"AGENT.md": text}, "reason": "Shorter.", "turns": turns});
    agent.script(Purpose::Curator, [Reply::text(answer.to_string())]);
    agent.profile.curator().run().await.unwrap()
}

#[tokio::test]
async fn instructions_that_a_rewrite_drops_come_back_byte_for_byte() {
    let (world, original) = (World::new().await, "\u{FEFF}Never push.\r\nAsk before deleting.\r\n");
    world.put_own("AGENT.md", original);
    let builder =
        world.bare().set("learning.instruction_proposals", true).set("learning.hold_instructions", false);
    let agent = world.agent_with(builder).await;

    assert_eq!(Agent::actions(&rewrite(&agent, &"Be long. ".repeat(4000)).await), ["failed AGENT.md"]);
    let change = rewrite(&agent, "Be brief.").await.id.unwrap();
    assert_eq!(world.read_own("AGENT.md"), "Be brief.");
    assert_has!(agent.profile.changes().show(change).await.unwrap().steps[0].diff, "-Never push.");
    agent.profile.curator().rollback(None).await.unwrap();
    assert_eq!(world.read_own("AGENT.md"), original);

    // A later edit stands in the way of an undo, but not of the snapshot.
    let change = rewrite(&agent, "Be brief.").await.id;
    agent.profile.memory().set_instructions("Be very brief.").await.unwrap();
    assert_has!(agent.profile.curator().rollback(change).await.unwrap_err(), "--force");
    agent.profile.curator().restore_snapshot(change).await.unwrap();
    assert_eq!(world.read_own("AGENT.md"), original);
}
