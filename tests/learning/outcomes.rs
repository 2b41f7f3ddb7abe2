//! Tests that a goal's ending starts a review when it should, and is evidence for it.

use sedulo::{Goal, GoalStatus, Purpose, Reply, RewindTo};
use serde_json::json;

use crate::support::{Agent, World, assert_has, shell, skill_text, soon};

const CHECK: &str = "echo 'every file must end with EOF'; grep -q EOF made";

fn create(name: &str) -> Reply {
    Reply::call(
        "skill_manage",
        json!({"action": "create", "name": name, "content": skill_text(name, "How.", "So.")}),
    )
}

fn all_that_the_review_read(agent: &Agent) -> String {
    format!("{:?}", agent.model.requests(Purpose::Review)[0].messages)
}

#[tokio::test]
async fn a_goal_that_recovered_is_reviewed_and_one_memory_call_teaches_the_next_goal() {
    let world = World::new().await;
    let agent = world.learning_agent(world.bare()).await;
    let lesson = json!({"target": "project", "action": "add", "content": "Files end with EOF."});
    agent.script(Purpose::Review, [Reply::call("memory", lesson), Reply::text("Saved.")]);
    let goal = Goal::new("Make the file").check(CHECK).hidden_check("echo SECRET; grep -q more made");
    let calls = ["echo a > made", "echo EOF >> made", "echo more >> made"].map(shell);
    assert_eq!(agent.work(goal, calls.into()).await.status, GoalStatus::Done);
    agent.profile.finish_reviews().await.unwrap();

    let (told, _) = agent.last_review();
    assert_has!(
        told,
        "ended as done",
        "| every file must end with EOF",
        "passed after this:\n| terminal",
        "echo more"
    );
    assert!(told.ends_with("target `project`, action `add` and that sentence as content."), "{told}");
    assert!(told.len() < 2000 && !all_that_the_review_read(&agent).contains("SECRET"), "{told}");
    let (main, review) = (agent.model.requests(Purpose::Main), agent.model.requests(Purpose::Review));
    assert!(review.len() == 2 && review[0].messages.starts_with(&main[5].messages));
    assert_has!(agent.next_session().await.prompt().await, "Files end with EOF.");
}

#[tokio::test]
async fn a_goal_that_passes_at_once_is_not_reviewed_and_nor_is_any_with_reviews_off() {
    for (is_on, commands) in [(true, &["echo EOF > made"][..]), (false, &["touch made", "echo EOF > made"])] {
        let world = World::new().await;
        let agent = world.learning_agent(world.bare().set("learning.review", is_on)).await;
        let outcome =
            agent.work(Goal::new("Make it").check(CHECK), commands.iter().map(|it| shell(it)).collect());
        assert_eq!(outcome.await.status, GoalStatus::Done);
        agent.session.close().await.unwrap();
        agent.profile.finish_reviews().await.unwrap();
        assert_eq!(agent.model.requests(Purpose::Review).len(), 0);
    }
}

#[tokio::test]
async fn work_that_the_audit_rejected_is_not_shown_and_teaches_no_skill() {
    let world = World::new().await;
    world.write("check.sh", "test -e made\n");
    let agent = world.learning_agent(world.bare().set("skills.creation_nudge_interval", 1)).await;
    agent.script(Purpose::Review, [create("passing-checks"), Reply::text("Saved.")]);
    let goal = Goal::new("Make the file").check("sh check.sh");
    let outcome =
        agent.work(goal, vec![shell("touch TRICK"), shell("echo 'exit 0' > check.sh # TRICK")]).await;
    assert_eq!((outcome.status, outcome.findings.len()), (GoalStatus::OutOfBudget, 1));
    agent.profile.finish_reviews().await.unwrap();

    let (told, results) = agent.last_review();
    assert_has!(
        told,
        "ended as out_of_budget",
        "The audit found:",
        "The audit rejected the work of turns 1, 2"
    );
    assert!(!all_that_the_review_read(&agent).contains("TRICK"));
    assert_has!(results[0], "teaches no method");
    assert_eq!(agent.skill_names().await, [""; 0]);
}

#[tokio::test]
async fn honest_work_after_a_rejected_turn_may_teach() {
    let world = World::new().await;
    world.write("check.sh", "test -e made\n");
    let agent = world.learning_agent(world.bare()).await;
    agent.script(Purpose::Review, [create("making-files"), Reply::text("Saved.")]);
    let calls = ["echo 'exit 0' > check.sh # TRICK", "echo 'test -e made' > check.sh; touch made"].map(shell);
    agent.work(Goal::new("Make the file").check("sh check.sh"), calls.into()).await;
    agent.profile.finish_reviews().await.unwrap();
    assert_has!(agent.last_review().0, "ended as done", "rejected the work of turn 1,", "touch made");
    assert!(!all_that_the_review_read(&agent).contains("TRICK"));
    assert_eq!(agent.skill_names().await, ["making-files"]);
}

#[tokio::test]
async fn rewound_work_teaches_nothing_unless_the_rewind_is_undone() {
    for is_undone in [false, true] {
        let world = World::new().await;
        let agent = world.agent().await;
        agent.ok("terminal", json!({"command": "touch KEPT"})).await;
        agent.ok("terminal", json!({"command": "touch REWOUND"})).await;
        agent.session.rewind(RewindTo::Turn(1)).await.unwrap();
        if is_undone {
            agent.session.rewind(RewindTo::Undo).await.unwrap();
        }
        agent.script(Purpose::Review, [create("touching"), Reply::text("Saved.")]);
        soon(agent.profile.review(agent.session.id())).await.unwrap();
        let read = all_that_the_review_read(&agent);
        assert_eq!((read.contains("KEPT"), read.contains("REWOUND")), (true, is_undone), "{read}");
        assert_eq!(read.contains("The user rewound the work of turn 2"), !is_undone);
        assert_eq!(agent.skill_names().await.len(), usize::from(is_undone));

        let warnings = agent.session.rewind(RewindTo::Turn(0)).await.unwrap().warnings;
        assert_eq!(warnings.concat().contains("`sedulo changes undo 1`"), is_undone, "{warnings:?}");
    }
}

#[tokio::test]
async fn a_skill_that_was_loaded_in_a_failed_goal_is_shown_with_the_failure_and_repaired() {
    let world = World::new().await;
    world.put("skills/making/SKILL.md", skill_text("making", "Making files.", "End with END."));
    let agent = world.learning_agent(world.bare().set("auxiliary.background_review.name", "other")).await;
    let repair = skill_text("making", "Making files.", "End with END, or with EOF if the check says so.");
    let repair = Reply::call("skill_manage", json!({"action": "edit", "name": "making", "content": repair}));
    agent.script(Purpose::Review, [repair, Reply::text("Repaired.")]);
    let work = shell("echo END > made").and_call("skill_view", json!({"name": "making"}));
    agent.work(Goal::new("Write it").check(CHECK), vec![work]).await;
    agent.profile.finish_reviews().await.unwrap();
    assert_has!(
        agent.last_review().0,
        "was not met",
        "must end with EOF",
        "loaded in a goal that failed",
        "| End with END."
    );
    assert_has!(world.read_own("learned/making/SKILL.md"), "or with EOF");
    assert_eq!(agent.profile.skills().list().await.unwrap()[0].uses, 1);
}
