//! Tests that a goal's messages name the skills and notes that match, and nothing else.

use sedulo::{Goal, MemoryTarget, Message, Purpose, Reply};
use serde_json::json;

use crate::support::{Agent, World, assert_has, shell, skill_text};

async fn world() -> World {
    let world = World::new().await;
    for (name, description) in [
        ("database-migrations", "Use when adding or changing an Alembic migration."),
        ("borrow-errors", "Explains E0502 and how to split a borrow."),
        ("deploy-site", "Use when deploying the static site."),
        ("python-packaging", "How to build and publish a Python wheel."),
        ("weekly-report", "整理每周的工作报告"),
    ] {
        world.put(&format!("skills/{name}/SKILL.md"), skill_text(name, description, "Steps."));
    }
    world
}

/// Gives the message that opened each turn.
fn openings(agent: &Agent) -> Vec<String> {
    let last =
        agent.model.requests(Purpose::Main).into_iter().filter_map(|mut request| request.messages.pop());
    last.filter(|message| matches!(message, Message::User { .. })).map(|it| it.text().to_owned()).collect()
}

fn skills_in(message: &str) -> Vec<&str> {
    let list = message.split_once("These skills match").map_or("", |(_, list)| list);
    list.lines().filter_map(|line| Some(line.strip_prefix("- ")?.split_once(':')?.0)).collect()
}

#[tokio::test]
async fn a_goals_first_message_names_the_skills_that_match_and_is_silent_otherwise() {
    let world = world().await;
    let agent = world.agent().await;
    for (text, expected) in [
        ("Add a migration for the new column", &["database-migrations"][..]),
        ("Deploy the blog", &["deploy-site"]),
        ("写本周的工作报告", &["weekly-report"]),
        ("Use the new file to fix the failing test when it runs", &[]),
    ] {
        for goal in [Goal::new(text), Goal::new(text).check("true")] {
            let agent = agent.next_session().await;
            agent.work(goal, vec![shell("true")]).await;
            let message = openings(&agent).pop().unwrap();
            assert_eq!(skills_in(&message), expected, "{message}");
            assert_eq!(message.contains("match"), !expected.is_empty(), "{message}");
        }
    }
}

#[tokio::test]
async fn a_failed_check_names_what_matches_until_it_is_loaded_and_the_prefix_stays() {
    let world = world().await;
    world.write("out", "python: nothing yet");
    let agent = world.agent().await;
    let view = Reply::call("skill_view", json!({"name": "borrow-errors"}));
    let calls = vec![shell("echo 'error[E0502]: cannot use it' > out"), view, shell("true")];
    agent.work(Goal::new("Get it green").check("cat out; false"), calls).await;
    let messages = openings(&agent);
    assert_eq!(Vec::from_iter(messages.iter().map(|it| skills_in(it))), [&[][..], &["borrow-errors"], &[]]);
    let requests = agent.model.requests(Purpose::Main);
    assert_eq!(requests.len(), 6);
    assert!(
        requests
            .windows(2)
            .all(|it| it[0].system == it[1].system && it[1].messages.starts_with(&it[0].messages))
    );
}

#[tokio::test]
async fn a_hidden_check_gives_no_hint() {
    let world = world().await;
    let agent = world.agent().await;
    let goal = Goal::new("Get it green").check("true").hidden_check("echo E0502 borrow; false");
    agent.work(goal, vec![shell("true"), shell("true; true")]).await;
    assert_has!(openings(&agent)[1], "not met yet");
    assert_eq!(skills_in(&openings(&agent)[1]), [""; 0]);
}

#[tokio::test]
async fn entries_and_notes_are_named_only_in_their_own_project_and_a_replaced_note_is_not() {
    let world = World::new().await;
    world.write("../other/file", "");
    let agent = world.agent().await;
    let (here, there) =
        ["work", "other"].map(|it| agent.profile.memory().in_workspace(world.root.join(it))).into();
    for (memory, text) in [
        (&here, "Invoice totals are in euros"),
        (&here, "Each invoice export needs a header row"),
        (&here, "Logos live under assets"),
        (&here, "Exports are signed"),
        (&there, "Invoice totals include tax"),
        (&there, "The invoice export is zipped"),
    ] {
        memory.add(MemoryTarget::Project, text).await.unwrap();
    }
    here.replace(MemoryTarget::Project, "euros", "Invoice totals are in cents").await.unwrap();
    here.remove(MemoryTarget::Project, "header row").await.unwrap();
    there.remove(MemoryTarget::Project, "zipped").await.unwrap();

    let agent = agent.next_session().await;
    agent.work(Goal::new("Export the invoice totals"), vec![shell("true")]).await;
    let message = openings(&agent).pop().unwrap();
    assert_has!(
        message,
        "may be wrong by now:\n- Each invoice export needs",
        "applies:\n- Invoice totals are in cents\n- Exports are signed"
    );
    assert!(["euros", "Logos", "tax", "zipped"].iter().all(|word| !message.contains(word)), "{message}");
}

#[tokio::test]
async fn a_word_that_only_resembles_a_common_one_still_matches() {
    let world = World::new().await;
    for word in ["note", "theme", "setting"] {
        let description = format!("How to lay out a {word}.");
        world.put(
            &format!("skills/{word}-style/SKILL.md"),
            skill_text(&format!("{word}-style"), &description, "Steps."),
        );
    }
    let agent = world.agent().await;
    for (text, expected) in [
        ("Write the note", &["note-style"][..]),
        ("Darken the themes", &["theme-style"]),
        ("Rename a setting", &["setting-style"]),
        ("Do not set them", &[]),
    ] {
        let agent = agent.next_session().await;
        agent.work(Goal::new(text), vec![shell("true")]).await;
        assert_eq!(skills_in(&openings(&agent).pop().unwrap()), expected, "{text}");
    }
}
