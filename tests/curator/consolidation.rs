//! Tests how the curator merges skills that are near duplicates.

use sedulo::{CuratorRun, Purpose, Reply};
use serde_json::{Value, json};

use crate::support::{Agent, Answer, World, assert_has, remember, skill_text, soon, tree};

const CSV: &str = "1. Detect the encoding with chardet.\n2. Drop duplicate rows.";
const TSV: &str = "Split columns on tabs, never on spaces.";

async fn with_twins(world: &World) -> Agent {
    let agent = world.agent().await;
    for (name, body) in [("clean-csv", CSV), ("clean-tsv", TSV)] {
        agent.create(name, body).await;
        agent.write_file(name, "scripts/run.sh", name).await;
    }
    agent
}

fn create(body: &str) -> Value {
    json!({"action": "create", "name": "cleaning-tables", "content": skill_text("cleaning-tables", "Any table.", body)})
}

fn absorb(name: &str) -> Value {
    json!({"action": "delete", "name": name, "absorbed_into": "cleaning-tables"})
}

/// Runs a consolidation in which the model makes these `skill_manage` calls. Gives the run, and the texts that the
/// model was sent: its instructions first, and then the result of each call.
async fn consolidate(agent: &Agent, calls: Vec<Value>) -> (CuratorRun, Vec<String>) {
    agent.script(
        Purpose::Curator,
        calls.into_iter().map(|call| Reply::call("skill_manage", call)).chain([Reply::text("Done.")]),
    );
    let run = soon(agent.profile.curator().consolidating().run()).await.unwrap();
    let messages = agent.model.requests(Purpose::Curator).pop().unwrap().messages;
    (run, messages.iter().step_by(2).map(|message| message.text().to_owned()).collect())
}

#[tokio::test]
async fn a_merge_keeps_steps_files_and_old_names_and_is_one_change() {
    let world = World::new().await;
    let agent = with_twins(&world).await;
    agent.script(
        Purpose::Review,
        [Reply::text("Nothing to save.\nOverlap: clean-csv, clean-tsv: both tidy tables")],
    );
    agent.profile.review(agent.session.id()).await.unwrap();
    let before = tree(&world.own(""));

    let merged =
        "Detect the encoding (chardet), split columns on tabs and never on spaces, then drop duplicate rows.";
    let (run, told) =
        consolidate(&agent, vec![create(merged), absorb("clean-csv"), absorb("clean-tsv")]).await;
    assert_has!(told[0], "- clean-csv: A procedure.", "both tidy tables");
    assert_eq!(Agent::actions(&run), ["consolidated clean-csv", "consolidated clean-tsv"]);
    assert_eq!(agent.skill_names().await, ["cleaning-tables"]);
    assert_has!(
        agent.ok("skill_view", json!({"name": "clean-tsv"})).await,
        merged,
        "references/clean-tsv/scripts/run.sh"
    );
    assert_eq!(world.read_own("learned/cleaning-tables/scripts/run.sh"), "clean-csv");
    assert_has!(world.read_own("archive/clean-tsv/SKILL.md"), TSV);
    agent.profile.curator().rollback(None).await.unwrap();
    assert_eq!(tree(&world.own("")), before);
}

#[tokio::test]
async fn no_source_is_archived_unless_a_target_keeps_its_content() {
    let world = World::new().await;
    let agent = with_twins(&world).await;
    let before = tree(&world.own(""));
    let bare_delete = json!({"action": "delete", "name": "clean-csv"});
    let (run, told) = consolidate(
        &agent,
        vec![bare_delete, absorb("clean-csv"), create("Clean tables."), absorb("clean-csv")],
    )
    .await;
    assert_has!(
        told.join("\n"),
        "give `absorbed_into`",
        "no skill `cleaning-tables`",
        "First add: “1. Detect the encoding"
    );
    assert_eq!(run.actions, []);

    let gut = json!({"action": "patch", "name": "cleaning-tables", "old_string": TSV, "new_string": "Gone."});
    let (run, _) = consolidate(&agent, vec![create(TSV), absorb("clean-tsv"), gut]).await;
    assert_eq!(Agent::actions(&run), ["failed consolidation"]);

    let view = Reply::call("skill_view", json!({"name": "cleaning-tables", "file_path": "scripts/run.sh"}));
    let calls = [create(TSV), absorb("clean-tsv")].map(|call| Reply::call("skill_manage", call));
    agent.script(Purpose::Curator, calls.into_iter().chain([view]));
    let remove = json!({"action": "remove_file", "name": "cleaning-tables", "file_path": "scripts/run.sh"});
    assert_has!(consolidate(&agent, vec![remove]).await.0.actions[0].reason, "would lose scripts/run.sh");
    let reversed = create(&TSV.replace("never", "also"));
    assert_has!(consolidate(&agent, vec![reversed, absorb("clean-tsv")]).await.1[2], "First add");
    assert_eq!(tree(&world.own("")), before);
}

#[tokio::test]
async fn consolidation_changes_only_unpinned_skills_that_a_model_made_and_counts_no_use() {
    let world = World::new().await;
    world.put("skills/installed/SKILL.md", skill_text("installed", "Theirs.", TSV));
    world.put_own("learned/by-hand/SKILL.md", skill_text("by-hand", "Theirs.", TSV));
    let agent = with_twins(&world).await;
    agent.create("pinned", TSV).await;
    agent.profile.skills().pin("pinned").await.unwrap();
    let before = (tree(&world.own("")), tree(&world.files().join("skills")));
    let outside = Reply::call("memory", remember("x")).and_call("terminal", json!({"command": "true"}));
    agent.script(Purpose::Curator, [outside.and_call("skill_view", json!({"name": "clean-csv"}))]);
    let patch = |name| json!({"action": "patch", "name": name, "old_string": "tabs", "new_string": "x"});
    let calls = ["installed", "by-hand", "pinned"].into_iter().flat_map(|name| [absorb(name), patch(name)]);
    consolidate(&agent, [create(TSV)].into_iter().chain(calls).collect()).await;
    let told = format!("{:?}", agent.model.requests(Purpose::Curator).pop().unwrap().messages);
    assert_eq!((told.matches("so leave it as it is").count(), told.matches("denied: `").count()), (6, 2));
    assert_eq!((tree(&world.own("")), tree(&world.files().join("skills"))), before);
    assert!(agent.profile.skills().list().await.unwrap().iter().all(|skill| skill.uses == 0));
}

#[tokio::test]
async fn a_patch_that_lands_during_the_models_call_is_not_overwritten() {
    let world = World::new().await;
    let agent = with_twins(&world).await;
    let process = world.spawn(&["curator", "run", "--consolidate"]);
    for call in [create(TSV), absorb("clean-tsv")] {
        world.server.answer("curator", Answer::call("skill_manage", call)).await;
    }
    let last = world.server.next("curator").await;
    agent.patch("clean-tsv", "spaces.", "spaces. Mind the quotes.").await;
    last.answer(Answer::text("Done.")).await;
    assert_has!(process.finish().await.exited(1).out, "clean-tsv/SKILL.md has changed since");
    assert_eq!(agent.skill_names().await, ["clean-csv", "clean-tsv"]);
}

#[tokio::test]
async fn a_merge_that_says_a_step_in_other_words_is_a_proposal() {
    let world = World::new().await;
    let agent = world.agent().await;
    agent.create("sum-sales", "Subtract refunds.").await;
    agent.create("total-orders", "Take refunds off the total.").await;
    let calls = vec![create("Subtract refunds."), absorb("sum-sales"), absorb("total-orders")];
    let (run, told) = consolidate(&agent, calls).await;
    assert_has!(told[3], "Done", "the user must approve", "Take refunds off the total.");
    assert_eq!(agent.skill_names().await, ["sum-sales", "total-orders"]);
    assert!(run.actions.iter().all(|action| action.proposed));
    assert_has!(run.actions[1].reason, "still says “Take refunds off the total.”");
    agent.profile.proposals().approve(run.proposals[0]).await.unwrap();
    assert_eq!(agent.skill_names().await, ["cleaning-tables"]);
}
