//! Tests the choice of tools for a runtime and for a session, and sessions that have no workspace.

use sedulo::testing::{RecordedRequest, ScriptedModel};
use sedulo::{Error, Goal, GoalStatus, MemoryTarget, Profile, Purpose, Reply, RewindTo};

use super::{answering, last_text, profile_of, with_desk_tools};
use crate::support::{World, assert_has, soon, tree, warnings};

fn offered(request: &RecordedRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

fn latest(model: &ScriptedModel) -> RecordedRequest {
    model.requests(Purpose::Main).pop().unwrap()
}

#[tokio::test]
async fn a_support_agent_has_only_the_hosts_two_tools_and_hears_nothing_of_files() {
    let world = World::new().await;
    let model = ScriptedModel::new()
        .then(Reply::call("terminal", r#"{"command": "echo hi"}"#))
        .then(Reply::call("refund", r#"{"order": 7}"#))
        .then(Reply::text("Refunded."));
    let profile =
        profile_of(with_desk_tools(world.bare().model(model.clone()).without_built_in_tools())).await;
    let session =
        profile.clone().with_instructions("Be kind.").open_session_without_workspace().await.unwrap();
    let mut events = session.events();
    assert_eq!(soon(session.ask("Refund order 7.")).await.unwrap().text, "Refunded.");

    assert_eq!(offered(&latest(&model)), ["find_order", "refund"]);
    assert_has!(last_text(&model, 1), "unknown tool `terminal`");
    assert_eq!(last_text(&model, 2), "order 7 is refunded");
    let system = latest(&model).system.to_lowercase();
    assert!(system.ends_with("be kind."), "{system}");
    for word in
        ["file", "code", "workspace", "git", "command", "platform", "memory", "skill", "/dev/null", "{"]
    {
        assert!(!system.contains(word), "{word} is in:\n{system}");
    }
    assert_eq!(warnings(&mut events), [""; 0]);
    assert!(session.diff(None).await.unwrap().files.is_empty());
    assert!(session.rewind(RewindTo::Turn(0)).await.unwrap().files.is_empty());
    assert_has!(profile.report(session.id()).await.unwrap().markdown, "Refunded.");
    assert!(tree(&world.home.join("checkpoints")).is_empty());
    profile.delete_session(session.id()).await.unwrap();
}

#[tokio::test]
async fn the_prompt_names_only_the_tools_that_a_session_has() {
    let world = World::new().await;
    let model = answering(&["a", "b", "c"]);
    let builder = world.bare().model(model.clone()).built_in_tools(["file", "terminal", "todo"]);
    let profile = profile_of(with_desk_tools(builder)).await;
    let ask = async |profile: Profile| {
        soon(profile.open_session(&world.workspace).await.unwrap().ask("hi")).await.unwrap();
        latest(&model)
    };

    let all = ask(profile.clone()).await;
    let names = "read_file write_file patch search_files terminal process todo find_order refund";
    assert_eq!(offered(&all).join(" "), names);
    assert_has!(
        all.system,
        "without a call.\n\nWhen the task is to change code",
        "\nCommands run",
        "\nWorkspace: "
    );
    assert!(!all.system.contains("memory tool"));

    let reader = ask(profile.clone().with_tools(["read_file", "billing"])).await;
    assert_eq!(offered(&reader), ["read_file", "refund"]);
    assert_has!(reader.system, "\nWorkspace: ");
    assert!(!reader.system.contains("terminal") && !reader.system.contains("Commands"), "{}", reader.system);

    let none = ask(profile.with_tools([""; 0])).await;
    assert!(none.tools.is_empty() && !none.system.contains("Workspace"), "{none:?}");
}

#[tokio::test]
async fn a_choice_that_cannot_be_met_is_refused_and_stores_nothing() {
    let world = World::new().await;
    let mistyped = world.builder().built_in_tools(["read_fiel"]).build().await.unwrap_err();
    assert_has!(mistyped, "`read_fiel`", "did you mean `read_file`?");
    let profile = profile_of(with_desk_tools(world.builder().built_in_tools(["file"]))).await;
    let refusal = async |profile: Profile| profile.open_session_without_workspace().await.unwrap_err();
    assert_has!(refusal(profile.clone().with_tools(["terminal"])).await, "`terminal`", "find_order");
    assert_has!(refusal(profile.clone().with_tools(["patch"])).await, "`patch` needs a workspace");
    assert_has!(refusal(profile.clone().with_folders([&world.workspace])).await, "no workspace");
    assert_has!(profile.open_session("/dev/null").await.unwrap_err(), "not a folder");
    assert!(profile.sessions(None, 9).await.unwrap().is_empty());

    let session = profile.open_session_without_workspace().await.unwrap();
    for goal in [Goal::new("g").check("true"), Goal::new("g").protect("*"), Goal::new("g").maximize("echo 1")]
    {
        assert_has!(session.start_goal(goal).await.unwrap_err(), "has no workspace");
    }
    assert!(matches!(session.draft_goal("g").await, Err(Error::InvalidInput(_))));
}

#[tokio::test]
async fn a_stored_session_loses_a_built_in_tool_that_the_host_has_since_removed() {
    let world = World::new().await;
    let first = world.session().await;
    first.close().await.unwrap();
    let write = Reply::call("write_file", r#"{"path": "a", "content": "b"}"#);
    let model = ScriptedModel::new().then(write).then(Reply::text("No."));
    let runtime = world.bare().model(model.clone()).without_built_in_tools().build().await.unwrap();
    soon(runtime.resume_session(first.id()).await.unwrap().ask("write")).await.unwrap();
    assert_has!(last_text(&model, 1), "unknown tool `write_file`");
    assert!(!world.workspace.join("a").exists());
}

#[tokio::test]
async fn a_session_with_no_workspace_keeps_memory_and_goals_and_can_be_resumed() {
    let world = World::new().await;
    let model = answering(&["One.", "Two.", "Three."])
        .then_judge(Reply::text(r#"{"verdict": "done", "reason": "r"}"#));
    let profile = profile_of(world.bare().model(model.clone()).set("learning.enabled", false)).await;
    profile.memory().add(MemoryTarget::User, "Likes tea.").await.unwrap();
    let session = profile.open_session_without_workspace().await.unwrap();
    soon(session.ask("one")).await.unwrap();
    let names = "memory skills_list skill_view skill_manage session_search delegate_task todo give_up";
    assert_eq!(offered(&latest(&model)).join(" "), names);
    assert_has!(latest(&model).system, "Likes tea.");

    session.close().await.unwrap();
    let session = profile.resume_session(session.id()).await.unwrap();
    soon(session.ask("two")).await.unwrap();
    assert_eq!(latest(&model).messages.len(), 3, "nothing has changed, so the model gets no note");
    assert_eq!(soon(session.run_goal(Goal::new("say three"))).await.unwrap().status, GoalStatus::Done);
    assert!(model.requests(Purpose::Judge)[0].tools.is_empty());
}

#[tokio::test]
async fn a_session_that_can_save_nothing_is_not_reviewed() {
    let world = World::new().await;
    let model = answering(&["a", "b"]).then_review(Reply::text("Nothing to save."));
    let builder =
        world.bare().model(model.clone()).set("memory.nudge_interval", 1).built_in_tools(["memory"]);
    let profile = profile_of(builder).await;
    for (tools, reviews) in [(vec![], 0), (vec!["memory"], 1)] {
        let session = profile.clone().with_tools(tools).open_session_without_workspace().await.unwrap();
        soon(session.ask("I like tea.")).await.unwrap();
        soon(profile.finish_reviews()).await.unwrap();
        assert_eq!(model.requests(Purpose::Review).len(), reviews);
    }
}
