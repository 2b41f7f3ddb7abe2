//! Tests how the curator runs trials, and acts on their verdicts.

use sedulo::{CuratorRun, Profile, Purpose, Reply, RuntimeBuilder};
use serde_json::json;

use super::{EASY, HARD, HARMS, HELPS, follow, profile, run, world};
use crate::support::{Agent, Answer, DAY, World, assert_has, skill_text, soon, tree};

impl World {
    /// Runs one pair of attempts, so that the skill has a stored case but no verdict yet.
    async fn give_case(&self, name: &str, check: &str) {
        self.cases(&[check]);
        run(self.trial(&profile(self.trying()).await, name).max_pairs(1)).await;
    }

    fn automatic(&self) -> RuntimeBuilder {
        self.trying().set("trials.auto", true).set("trials.max_pairs", 6)
    }
}

async fn curate(profile: &Profile) -> (Vec<String>, CuratorRun) {
    let run = soon(profile.curator().run()).await.unwrap();
    (Agent::actions(&run), run)
}

/// Runs a review of the agent's session, and gives the instructions that the review's model was sent.
async fn review_brief(agent: &Agent) -> String {
    agent.prompt().await;
    agent.script(Purpose::Review, [Reply::text("Nothing.")]);
    soon(agent.profile.review(agent.session.id())).await.unwrap();
    agent.model.requests(Purpose::Review).pop().unwrap().messages.last().unwrap().text().to_owned()
}

#[tokio::test]
async fn a_harmful_learned_skill_is_archived_with_its_evidence_and_the_owners_undo_stands() {
    let world = world().await;
    let agent = world.agent().await;
    agent.create("bad", HARMS).await;
    world.give_case("bad", EASY).await;
    let before = tree(&world.own(""));
    assert_eq!(curate(&profile(world.trying()).await).await.0, [""; 0], "`trials.auto` is off");

    let profile = profile(world.automatic()).await;
    let preview = soon(profile.curator().dry_run().run()).await.unwrap();
    assert_eq!((Agent::actions(&preview), world.trial_calls()), (vec!["skipped bad".to_owned()], 5));
    let (actions, run) = curate(&profile).await;
    assert_eq!((actions, agent.skill_names().await), (vec!["archived bad".to_owned()], Vec::new()));
    let change = profile.changes().show(run.id.unwrap()).await.unwrap();
    assert_has!(change.info.summary, "bad archived (harms: 0 of 6 passed with it and 6 without it");
    assert_has!(change.steps[0].diff, "\"e_harms\": 30.0");
    assert!(run.snapshot.is_some() && run.usage.total() > 0);
    assert!(!profile.skills().archived().await.unwrap()[0].trial.as_ref().unwrap().stale);
    assert_has!(review_brief(&agent).await, "Do not write them again", "The skill bad", HARMS);

    profile.curator().rollback(None).await.unwrap();
    assert_eq!((curate(&profile).await.0.len(), tree(&world.own(""))), (0, before));
    assert!(!review_brief(&agent).await.contains("Do not write them again"));

    // If the same skill is learned again, the curator archives it on the earlier evidence, with no new trial.
    let calls = world.trial_calls();
    profile.skills().archive("bad").await.unwrap();
    agent.create("bad", HARMS).await;
    assert_eq!((curate(&profile).await.0, world.trial_calls()), (vec!["archived bad".to_owned()], calls));
    profile.skills().restore("bad").await.unwrap();
    assert!(
        curate(&profile).await.0.is_empty()
            && !review_brief(&agent).await.contains("Do not write them again")
    );
}

#[tokio::test]
async fn what_people_wrote_or_pinned_is_only_reported_on() {
    let world = world().await;
    world.install("installed", HARMS);
    world.put_own("learned/by-hand/SKILL.md", skill_text("by-hand", "Mine.", HARMS));
    let agent = world.agent().await;
    agent.create("pinned", HARMS).await;
    agent.profile.skills().pin("pinned").await.unwrap();
    for name in agent.skill_names().await {
        world.give_case(&name, EASY).await;
    }
    let (actions, run) = curate(&profile(world.automatic()).await).await;
    assert_eq!(
        (actions.join(", "), run.id),
        ("tried by-hand, tried installed, tried pinned".to_owned(), None)
    );
    assert!(run.actions.iter().all(|action| action.reason.starts_with("harms")));
}

#[tokio::test]
async fn a_harmful_edit_is_taken_back_and_a_helpful_one_stays() {
    let world = world().await;
    let agent = world.agent().await;
    agent.create("answering", "Think.").await;
    agent.patch("answering", "Think.", HELPS).await;
    world.give_case("answering", HARD).await;
    let profile = profile(world.automatic()).await;
    let (actions, run) = curate(&profile).await;
    assert_eq!(actions, ["tried answering"; 2]);
    assert_has!(run.actions[0].reason, "helps", "0 with what it replaced");

    let good = tree(&world.own("learned"));
    agent.patch("answering", "right", "wrong").await;
    agent.write_file("answering", "references/more.md", "More.").await;
    assert_eq!(
        (curate(&profile).await.0, tree(&world.own("learned"))),
        (vec!["reverted answering".to_owned()], good)
    );
    assert_has!(review_brief(&agent).await, "An edit of answering, which said: RUN echo wrong");
    let calls = world.trial_calls();
    assert_eq!(
        (curate(&profile).await.0.len(), world.trial_calls()),
        (0, calls),
        "the earlier evidence holds again"
    );

    agent.patch("answering", "right", "wrong").await;
    agent.write_file("answering", "references/more.md", "More.").await;
    let careful = super::profile(world.automatic().set("learning.approval", true)).await;
    assert_eq!(curate(&careful).await.0, ["reverted answering"]);
    assert_eq!((curate(&careful).await.0.len(), world.trial_calls()), (0, calls), "it waits for the owner");
}

#[tokio::test]
async fn a_harmful_update_is_taken_back_and_not_merged_again() {
    let world = world().await;
    let text = |command: &str| format!("{command}\n\nOne.\n\nTwo.\n\nEND");
    world.install("tool", &text(HELPS));
    world.agent().await.patch("tool", "END", "LEARNED").await;
    world.give_case("tool", HARD).await;
    let (profile, good) = (profile(world.automatic()).await, world.read_own("learned/tool/SKILL.md"));
    world.install("tool", &text(HARMS));
    world.put("skills/tool/new.md", "New.");
    assert_eq!(curate(&profile).await.0, ["updated tool", "reverted tool"]);
    let (actions, run) = curate(&profile).await;
    assert_eq!((actions, world.read_own("learned/tool/SKILL.md")), (vec!["tried tool".to_owned()], good));
    assert_has!(run.actions[0].reason, "helps", "0 with its original");
}

#[tokio::test]
async fn a_harmful_consolidation_is_taken_back_in_the_run_that_made_it() {
    let world = world().await;
    let agent = world.agent().await;
    agent.create("answering", HELPS).await;
    agent.create("thinking", "Think first.").await;
    world.give_case("answering", HARD).await;
    let before = (tree(&world.own("")), tree(&world.own("learned")));

    let merged = skill_text("working", "Both.", &format!("Think first.\n{HELPS}\n{HARMS}"));
    let absorb = |name| json!({"action": "delete", "name": name, "absorbed_into": "working"});
    let mut calls = [
        json!({"action": "create", "name": "working", "content": merged}),
        absorb("answering"),
        absorb("thinking"),
    ]
    .into_iter();
    world.server.always(move |seen| match seen.purpose() {
        "curator" => calls.next().map_or(Answer::text("Done."), |call| Answer::call("skill_manage", call)),
        _ => follow(seen),
    });
    let profile = profile(world.automatic().set("curator.consolidate", true)).await;
    assert_eq!(
        curate(&profile).await.0,
        ["consolidated answering", "consolidated thinking", "reverted working"]
    );
    assert_eq!(
        (tree(&world.own("learned")), profile.curator().status().await.unwrap().runs.len()),
        (before.1, 1)
    );
    assert_eq!(curate(&profile).await.0, ["tried answering"]);
    assert_has!(
        world.server.seen("curator").pop().unwrap().body,
        "Merging answering and thinking into working"
    );
    profile.curator().rollback(None).await.unwrap();
    assert_eq!(tree(&world.own("")), before.0);
}

#[tokio::test]
async fn trials_keep_to_the_daily_budget_and_a_retirement_waits_for_approval() {
    let world = world().await;
    world.agent().await.create("bad", HARMS).await;
    world.give_case("bad", EASY).await;
    let poor = profile(world.automatic().set("learning.daily_token_budget", 1)).await;
    for _ in 0..2 {
        assert_eq!((curate(&poor).await.0, world.trial_calls()), (vec!["skipped bad".to_owned()], 5 + 1));
    }

    let profile = profile(world.automatic().set("learning.approval", true)).await;
    let (_, run) = curate(&profile).await;
    assert_eq!(profile.skills().list().await.unwrap().len(), 1);
    profile.proposals().approve(run.proposals[0]).await.unwrap();
    assert_eq!(profile.skills().list().await.unwrap(), []);
}

#[tokio::test]
async fn a_skill_that_helps_ages_three_times_as_slowly() {
    let world = world().await;
    let agent = world.agent().await;
    agent.create("good", HELPS).await;
    agent.create("untried", HELPS).await;
    world.cases(&[HARD]);
    let profile = profile(world.trying()).await;
    run(world.trial(&profile, "good")).await;
    for (days, actions) in [(41, "archived untried"), (43, "stale good"), (89, ""), (91, "archived good")] {
        let run = soon(profile.curator().at(jiff::Timestamp::now() + DAY * days).run()).await.unwrap();
        assert_eq!(Agent::actions(&run).join(", "), actions);
    }
}

#[tokio::test]
async fn a_trial_that_keeps_failing_holds_up_no_other_and_is_given_up() {
    let world = world().await;
    let agent = world.agent().await;
    for (name, body) in [("abusive", "REFUSED"), ("bad", HARMS)] {
        agent.create(name, body).await;
        world.give_case(name, EASY).await;
    }
    world.server.always(|seen| {
        if seen.body.contains("REFUSED") { Answer::error(400, "filtered") } else { follow(seen) }
    });
    let profile = profile(world.automatic()).await;
    for actions in ["failed abusive, archived bad", "failed abusive", "failed abusive"] {
        assert_eq!(curate(&profile).await.0.join(", "), actions);
    }
    let (_, run) = curate(&profile).await;
    assert_has!(run.actions[0].reason, "3 runs have ended before a pair");
    assert_eq!(run.usage.total(), 0);
}
