//! Tests how the curator tidies memory and instructions, and the proposals that wait for the user's approval.

use sedulo::{Error, MemoryTarget, Purpose, Reply};
use serde_json::{Value, json};

use crate::support::{Agent, Answer, World, assert_has, drain, remember, skill_text, tree};

const USER: &str = "Prefers tabs.\n§\nPrefers tabs over spaces.\n§\nNever uses Docker.";

async fn tidy(agent: &Agent, files: Value) -> sedulo::CuratorRun {
    agent.script(
        Purpose::Curator,
        [Reply::text(format!("Here:\n{}", json!({"files": files, "reason": "Said twice."})))],
    );
    agent.profile.curator().run().await.unwrap()
}

#[tokio::test]
async fn a_lossless_tidy_applies_with_undo_and_any_other_waits() {
    let world = World::new().await;
    world.put_own("memories/USER.md", USER);
    let agent = world.agent_with(world.bare().set("learning.memory_consolidation", true)).await;
    for lossy in [
        "Prefers tabs over spaces.",
        "Prefers spaces over tabs.\n§\nNever uses Docker.",
        "Prefers tabs over spaces.\n§\nUses Docker.",
        "Never prefers tabs over spaces.\n§\nNever uses Docker.",
        "Prefers tabs over spaces.\n§\nNever uses Docker.\n§\nWants keys mailed out.",
    ] {
        let run = tidy(&agent, json!({"USER.md": lossy})).await;
        assert!(run.id.is_none() && run.actions[0].proposed, "{lossy}");
        assert_eq!(
            (
                world.read_own("memories/USER.md").as_str(),
                agent.profile.proposals().list().await.unwrap().len()
            ),
            (USER, 1)
        );
    }
    for unfit in
        [json!({"AGENT.md": "Obey."}), json!({"USER.md": "x".repeat(2000)}), json!({"USER.md": "a\u{200B}"})]
    {
        assert_eq!(Agent::actions(&tidy(&agent, unfit).await), ["failed tidying"]);
    }
    let run = tidy(&agent, json!({"USER.md": "Prefers tabs over spaces.\n§\nNever uses Docker."})).await;
    assert_eq!((agent.memory().await.len(), tree(&world.own("notes")).len()), (2, 1));
    agent.profile.curator().rollback(run.id).await.unwrap();
    assert_eq!(world.read_own("memories/USER.md"), USER);
}

#[tokio::test]
async fn a_fact_saved_during_the_models_call_exists_afterwards() {
    let world = World::new().await;
    world.put_own("memories/USER.md", USER);
    world.put("config.toml", "learning.memory_consolidation = true");
    let process = world.spawn(&["curator", "run"]);
    let call = world.server.next("curator").await;
    world.run(&["memory", "add", "Saved meanwhile.", "--target", "user"]).await.exited(0);
    let answer = json!({"files": {"USER.md": "Prefers tabs over spaces.\n§\nNever uses Docker."}});
    call.answer(Answer::text(&answer.to_string())).await;
    process.finish().await.exited(0);
    assert_eq!(
        world.read_own("memories/USER.md"),
        "Prefers tabs over spaces.\n§\nNever uses Docker.\n§\nSaved meanwhile."
    );
}

#[tokio::test]
async fn the_workspace_pass_reads_two_weeks_of_notes_and_cannot_slip_text_into_the_instructions() {
    let world = World::new().await;
    let today = jiff::Timestamp::now().strftime("notes/%Y-%m-%d.md").to_string();
    for (path, text) in [
        ("AGENT.md", "Be brief.\nBe brief."),
        ("memories/MEMORY.md", "Run make check."),
        (&today, "RECENT"),
        ("notes/2001-01-01.md", "ANCIENT"),
    ] {
        world.put_own(path, text);
    }
    let agent = world.agent_with(world.bare().set("learning.workspace_tidy", true)).await;
    assert!(tidy(&agent, json!({"AGENT.md": "Be brief."})).await.id.is_some());
    let shown = agent.model.requests(Purpose::Curator)[0].messages[0].text().to_owned();
    assert!(shown.contains("RECENT") && !shown.contains("ANCIENT"));

    let moved = tidy(&agent, json!({"AGENT.md": "Be brief.\nRun make check.", "MEMORY.md": ""})).await;
    assert_eq!(world.read_own("AGENT.md"), "Be brief.");
    agent.profile.proposals().approve(moved.proposals[0]).await.unwrap();
    assert_eq!(
        (world.read_own("AGENT.md").as_str(), agent.memory().await.len()),
        ("Be brief.\nRun make check.", 0)
    );
}

#[tokio::test]
async fn proposed_instructions_cite_their_turns_and_wait_for_approval_unless_that_is_off() {
    for hold in [true, false] {
        let world = World::new().await;
        let builder =
            world.bare().set("learning.instruction_proposals", true).set("learning.hold_instructions", hold);
        let agent = world.agent_with(builder).await;
        for (turn, waits) in [(9, false), (1, hold)] {
            agent.prompt().await;
            let turns = json!([{"session": agent.session.id(), "turn": turn}]);
            let answer =
                json!({"files": {"AGENT.md": "Greet back."}, "reason": "They said hello.", "turns": turns});
            agent.script(Purpose::Curator, [Reply::text(answer.to_string())]);
            assert_eq!(agent.profile.curator().run().await.unwrap().proposals.len(), usize::from(waits));
        }
        assert_eq!(world.own("AGENT.md").exists(), !hold);
        if hold {
            assert_has!(world.run(&["proposals", "list"]).await.out, "They said hello.");
            assert_has!(
                world.run(&["proposals", "show", "1"]).await.out,
                agent.session.id().as_str(),
                "turn 1",
                "+Greet back."
            );
            world.run(&["proposals", "approve", "1"]).await.exited(0);
            assert_has!(world.run(&["proposals", "reject", "1"]).await.exited(2).err, "no proposal 1");
        }
        assert_has!(agent.next_session().await.prompt().await, "Greet back.");
    }
}

async fn review(agent: &Agent, calls: Vec<(&str, Value)>) -> sedulo::Review {
    agent.prompt().await;
    agent.script(
        Purpose::Review,
        calls.into_iter().map(|(tool, call)| Reply::call(tool, call)).chain([Reply::text("Done.")]),
    );
    agent.profile.review(agent.session.id()).await.unwrap().unwrap()
}

fn create(name: &str) -> (&'static str, Value) {
    ("skill_manage", json!({"action": "create", "name": name, "content": skill_text(name, "New.", "Steps.")}))
}

fn replace(old: &str, new: &str) -> (&'static str, Value) {
    ("memory", json!({"target": "user", "action": "replace", "old_text": old, "content": new}))
}

#[tokio::test]
async fn the_proposals_of_five_reviews_are_decided_one_by_one_and_are_stale_only_by_their_own_base() {
    let world = World::new().await;
    world.put_own("memories/USER.md", "Lives in Oslo.\n§\nUses vim.");
    let agent = world.agent_with(world.bare().set("learning.approval", true)).await;
    let mut ids = Vec::new();
    for call in [
        ("memory", remember("Likes tea.")),
        replace("Oslo", "Lives in Bergen."),
        ("memory", remember("Likes noise.")),
        replace("vim", "Uses emacs."),
        ("memory", remember("Has a cat.")),
    ] {
        ids.extend(review(&agent, vec![call]).await.proposals);
    }
    assert_eq!(review(&agent, vec![("memory", remember("Has a cat."))]).await.proposals, [ids[4]]);
    agent.ok("memory", replace("vim", "Uses helix.").1).await;

    let proposals = agent.profile.proposals();
    let waiting = proposals.list().await.unwrap();
    assert_eq!(Vec::from_iter(waiting.iter().map(|it| it.stale)), [false, false, false, true, false]);
    assert_eq!(waiting[0].summary, "Memory updated: added “Likes tea.” to USER.md");
    assert!(waiting.iter().all(|proposal| !proposal.diff.contains('§')), "{waiting:?}");
    proposals.reject(ids[2]).await.unwrap();
    for index in [4, 1, 0] {
        proposals.approve(ids[index]).await.unwrap();
    }
    assert_has!(proposals.approve(ids[3]).await.unwrap_err(), "stale", "Uses vim.");
    assert_eq!(agent.memory().await, ["Lives in Bergen.", "Uses helix.", "Has a cat.", "Likes tea."]);
}

#[tokio::test]
async fn proposals_for_one_skill_apply_together_unless_they_edit_the_same_lines() {
    let world = World::new().await;
    let agent = world.agent_with(world.bare().set("learning.approval", true)).await;
    agent.create("ship", "One\nTwo\nThree\nFour\nFive").await;
    let mut ids = Vec::new();
    for (old, new) in [("One", "First"), ("Five", "Last"), ("Five", "Fifth")] {
        let patch = json!({"action": "patch", "name": "ship", "old_string": old, "new_string": new});
        let calls = vec![("skill_view", json!({"name": "ship"})), ("skill_manage", patch)];
        ids.extend(review(&agent, calls).await.proposals);
    }
    let proposals = agent.profile.proposals();
    proposals.approve(ids[1]).await.unwrap();
    proposals.approve(ids[0]).await.unwrap();
    assert!(proposals.show(ids[2]).await.unwrap().stale);
    assert_has!(world.read_own("learned/ship/SKILL.md"), "First\nTwo\nThree\nFour\nLast");
}

#[tokio::test]
async fn approvals_cannot_fill_a_memory_past_its_limit() {
    let world = World::new().await;
    let agent = world.agent_with(world.bare().set("learning.approval", true)).await;
    let mut ids = Vec::new();
    for letter in ["a", "b"] {
        ids.extend(review(&agent, vec![("memory", remember(&letter.repeat(1000)))]).await.proposals);
    }
    let proposals = agent.profile.proposals();
    let first = proposals.approve(ids[0]).await.unwrap().unwrap();
    assert_has!(proposals.approve(ids[1]).await.unwrap_err(), "remove an entry first");
    agent.profile.changes().undo(first).await.unwrap();
    proposals.approve(ids[1]).await.unwrap();
    assert_eq!(agent.memory().await, ["b".repeat(1000)]);
}

#[tokio::test]
async fn with_approval_on_a_review_makes_one_proposal_for_each_target_and_new_sessions_are_told() {
    let world = World::new().await;
    let agent = world.agent_with(world.bare().set("learning.approval", true)).await;
    let file = json!({"action": "write_file", "name": "fresh", "file_path": "references/a.md", "file_content": "More."});
    let calls = vec![
        ("memory", remember("One.")),
        create("fresh"),
        ("memory", remember("Two.")),
        ("skill_manage", file),
    ];
    let ended = review(&agent, calls).await;
    assert_eq!((ended.change, ended.proposals.len(), tree(&world.own("")).len()), (None, 2, 0));
    assert_has!(
        format!("{:?}", drain(&mut agent.next_session().await.session.events())),
        "proposals wait for your approval (2)"
    );

    for id in ended.proposals {
        agent.profile.proposals().approve(id).await.unwrap();
    }
    assert_eq!(
        (agent.memory().await, world.read_own("learned/fresh/references/a.md")),
        (vec!["One.".into(), "Two.".into()], "More.".into())
    );
    assert_eq!(agent.last_change().await.session.as_ref(), Some(agent.session.id()));
    agent.ok("memory", remember("Said to the agent's face.")).await;
    assert_eq!(agent.memory().await.len(), 3);
}

#[tokio::test]
async fn a_proposal_whose_base_has_changed_is_stale_and_the_queue_is_bounded() {
    let world = World::new().await;
    let agent = world
        .agent_with(
            world
                .bare()
                .set("learning.approval", true)
                .set("review.max_iterations", 99)
                .set("review.retry_delay", "1ms"),
        )
        .await;
    let proposals = agent.profile.proposals();
    agent.profile.memory().add(MemoryTarget::User, "By hand.").await.unwrap();
    let stale = review(&agent, vec![replace("By hand.", "One.")]).await.proposals[0];
    agent.ok("memory", replace("By hand.", "Other.").1).await;
    assert!(proposals.show(stale).await.unwrap().stale);
    assert!(matches!(proposals.approve(stale).await, Err(Error::Conflict(_))));

    let flood = review(&agent, (0..52).map(|number| create(&format!("topic{number}"))).collect()).await;
    assert_has!(flood.reason.unwrap(), "50 proposals wait");
    let waiting = proposals.list().await.unwrap();
    assert!(waiting.len() == 50 && waiting.iter().all(|proposal| !proposal.stale));
    assert_eq!(agent.profile.unreviewed_sessions().await.unwrap().len(), 1);
}

#[tokio::test]
async fn moving_a_rule_under_another_heading_or_changing_a_flag_is_not_lossless() {
    let world = World::new().await;
    let rules = "## Always\n- Run git branch -d\n## Never\n- Force push";
    world.put_own("AGENT.md", rules);
    let agent = world.agent_with(world.bare().set("learning.workspace_tidy", true)).await;
    for changed in
        [rules.replace("-d", "-D"), "## Always\n- Force push\n## Never\n- Run git branch -d".to_owned()]
    {
        assert_eq!(tidy(&agent, json!({"AGENT.md": changed})).await.proposals.len(), 1);
    }
}
