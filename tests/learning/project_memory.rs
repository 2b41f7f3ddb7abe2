//! Tests that project memory reaches the sessions of one repository, and no others.

use std::path::Path;

use sedulo::{Error, MemoryTarget, Purpose, Reply};
use serde_json::{Value, json};

use crate::support::{Agent, Ran, World, assert_has, soon};

const FACT: &str = "Tests run with `make check`";

fn add(fact: &str) -> Value {
    json!({"target": "project", "action": "add", "content": fact})
}

/// Makes the workspace a repository, with other checkouts and folders in and around it.
async fn repositories() -> World {
    let world = World::new().await;
    let script = "git init -q && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first \
        && git worktree add -q ../tree && git clone -q . ../clone && git init -q nested \
        && mkdir -p sub/deep ../tree/sub ../plain ../forged && cp ../tree/.git ../forged/";
    Ran::of(world.program("sh").args(["-c", script])).await.exited(0);
    world
}

async fn agent_in(agent: &Agent, folder: &Path) -> Agent {
    let session = agent.profile.open_session(folder).await.unwrap();
    Agent {
        session,
        runtime: agent.runtime.clone(),
        profile: agent.profile.clone(),
        model: agent.model.clone(),
    }
}

#[tokio::test]
async fn a_fact_reaches_its_repository_with_worktrees_and_subfolders_and_no_other() {
    let world = repositories().await;
    let agent = world.agent().await;
    assert_has!(
        agent_in(&agent, &world.root.join("tree/sub")).await.ok("memory", add(FACT)).await,
        "PROJECT.md"
    );
    for folder in ["work", "work/sub/deep", "tree", "clone", "work/nested", "plain", "forged"] {
        let prompt = agent_in(&agent, &world.root.join(folder)).await.prompt().await;
        assert_eq!(prompt.contains(FACT), ["work", "work/sub/deep", "tree"].contains(&folder), "{folder}");
    }
    assert!(!agent.of(agent.runtime.profile("other").unwrap()).await.prompt().await.contains(FACT));

    // A session that was open already is told, and its prompt stays as it was.
    assert!(!agent.prompt().await.contains(FACT));
    let told = format!("{:?}", agent.model.requests(Purpose::Main).pop().unwrap().messages);
    assert_has!(told, "Added to PROJECT.md", FACT);
}

#[tokio::test]
async fn a_repository_of_the_users_whole_folder_joins_no_projects() {
    let world = World::new().await;
    Ran::of(world.program("sh").args(["-c", "git init -q .. && mkdir ../plain"])).await.exited(0);
    let agent = world.agent().await;
    agent.ok("memory", json!({"target": "project", "content": FACT})).await;
    assert_has!(agent.next_session().await.prompt().await, FACT);
    assert!(!agent_in(&agent, &world.root.join("plain")).await.prompt().await.contains(FACT));
}

#[tokio::test]
async fn it_has_the_limit_the_notes_and_the_undo_of_other_memory_and_is_erased_with_its_profile() {
    let world = repositories().await;
    let agent = world.agent_with(world.bare().set("memory.memory_char_limit", 40)).await;
    let (memory, other) = (agent.profile.memory().in_workspace(&world.workspace), world.root.join("plain"));
    agent.ok("memory", add(FACT)).await;
    assert_has!(agent.refused("memory", add("Commits are signed off")).await, "its limit is 40");
    assert_eq!(memory.fill().await.unwrap()[2].used, FACT.len());

    let removal = memory.remove(MemoryTarget::Project, "make check").await.unwrap().unwrap();
    assert_eq!(memory.notes(9).await.unwrap().len(), 1);
    assert_eq!(agent.profile.memory().in_workspace(other).notes(9).await.unwrap(), []);
    agent.profile.changes().undo(removal).await.unwrap();
    assert_eq!(memory.list().await.unwrap()[0].text, FACT);
    assert_eq!(agent.memory().await, [""; 0]);

    for (memory, cause) in
        [(agent.profile.memory(), "in_workspace"), (memory.in_workspace("/no/such"), "/no/such")]
    {
        let refusal = memory.add(MemoryTarget::Project, "A fact").await;
        assert!(matches!(&refusal, Err(Error::InvalidInput(text)) if text.contains(cause)), "{refusal:?}");
    }
    agent.profile.erase().await.unwrap();
    assert!(!world.own("projects").exists());
    let memory = agent.runtime.profile("default").unwrap().memory().in_workspace(&world.workspace);
    assert_eq!(memory.list().await.unwrap(), []);
}

#[tokio::test]
async fn a_thread_reads_the_shared_project_memory_and_writes_its_own() {
    let world = World::new().await;
    let agent = world.agent().await;
    agent.ok("memory", add(FACT)).await;
    let threaded = agent.of(agent.profile.clone().in_thread("a")).await;
    threaded.ok("memory", add("Deploys wait for Friday")).await;
    assert_has!(threaded.next_session().await.prompt().await, FACT, "Friday");
    assert!(!agent.next_session().await.prompt().await.contains("Friday"));
}

#[tokio::test]
async fn a_review_saves_to_the_project_of_a_worktree_that_is_gone() {
    let world = repositories().await;
    let agent = world.agent().await;
    let in_tree = agent_in(&agent, &world.root.join("tree")).await;
    in_tree.prompt().await;
    in_tree.session.close().await.unwrap();
    std::fs::remove_dir_all(world.root.join("tree")).unwrap();
    agent.script(Purpose::Review, [Reply::call("memory", add(FACT)), Reply::text("Saved.")]);
    soon(agent.profile.review(in_tree.session.id())).await.unwrap();
    assert_has!(agent.next_session().await.prompt().await, FACT);
}

#[tokio::test]
async fn the_command_line_uses_the_project_of_the_current_folder() {
    let world = repositories().await;
    let run = async |folder: &str, args: &[&str]| {
        Ran::of(world.command(&["memory"]).args(args).current_dir(world.root.join(folder)))
            .await
            .exited(0)
            .out
    };
    run("work/sub", &["add", "--target", "project", FACT]).await;
    assert_has!(run("tree", &["list"]).await, "project", FACT);
    assert_eq!(run("clone", &["list"]).await, "");
    run("work", &["remove", "make check"]).await;
    assert_eq!(run("tree", &["list"]).await, "");
}
