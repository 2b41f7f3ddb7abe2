//! Tests the skills that are installed for one profile alone.

use serde_json::json;

use crate::support::{World, assert_has, skill_text};

#[tokio::test]
async fn only_that_profile_sees_the_skill_and_it_takes_the_place_of_a_shared_one() {
    let world = World::new().await;
    world.put("skills/refund/SKILL.md", skill_text("refund", "Refunds.", "The common way."));
    world.write("source/refund/SKILL.md", skill_text("refund", "Refunds.", "The way of Ann."));
    world.write("source/rates/SKILL.md", skill_text("rates", "Rates.", "Ann pays less."));
    let bob = world.agent().await;
    let (ann, source) = (bob.runtime.profile("ann").unwrap(), world.workspace.join("source"));
    let installed = ann.skills().install_for_profile(source.to_str().unwrap(), None).await.unwrap();
    let ann = bob.of(ann).await;

    assert_has!(ann.ok("skill_view", json!({"name": "refund"})).await, "The way of Ann.");
    assert_has!(bob.ok("skill_view", json!({"name": "refund"})).await, "The common way.");
    assert_eq!(bob.skill_names().await, ["refund"]);
    let (rates, _) = ann.profile.skills().read("rates", None).await.unwrap();
    let read = json!({"command": format!("cat {}/SKILL.md", rates.path.display())});
    assert_has!(ann.ok("terminal", read.clone()).await, "Ann pays less.");
    assert!(!bob.call("terminal", read).await.text.contains("Ann pays less."));

    // The agent's edit goes to a fork, as with any installed skill.
    ann.patch("refund", "The way of Ann.", "The way of Ann. Be quick.").await;
    assert_eq!(ann.library().await, ["rates installed active", "refund fork active"]);
    ann.profile.changes().undo(installed.change.unwrap()).await.unwrap();
    assert_eq!(ann.skill_names().await, ["refund"]);
}

#[tokio::test]
async fn the_command_and_the_owners_route_install_for_one_profile() {
    let world = World::new().await;
    world.write("rates/SKILL.md", skill_text("rates", "Rates.", "Pay less."));
    world.run(&["skills", "install", "rates", "--profile", "ann", "--profile-only"]).await.exited(0);
    let server = world.serve(&[]).await;
    let source = json!({"source": world.workspace.join("rates")});
    server.member("bob").await.post("/v1/profiles/bob/skills", source.clone()).await.is(403);
    assert_eq!(server.post("/v1/profiles/cy/skills", source).await.is(200)["skills"], json!(["rates"]));
    for (profile, count) in [("ann", 1), ("bob", 0), ("cy", 1), ("default", 0)] {
        assert_eq!(server.items(&format!("/v1/profiles/{profile}/skills")).await.len(), count, "{profile}");
    }
}
