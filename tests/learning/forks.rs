//! Tests forks of installed skills: the rule that an edit must preserve the original, and merging the original's
//! updates.

use std::process::Command;

use sedulo::{Purpose, Reply};
use serde_json::json;

use crate::support::{Agent, World, assert_has, skill_text, tree};

fn main_text() -> String {
    let section =
        |name: &str| format!("## {name}\n\n{}\n\n", format!("Words about {name}. ").repeat(8).trim_end());
    let sections: String = ["one", "two", "three", "four", "five", "six"].map(section).concat();
    skill_text(
        "deploy",
        "Deploys.",
        &format!("{sections}```sh\n# a comment\n# another\n# a third\n# a fourth\n```\n\nEND"),
    )
}

fn script() -> String {
    (0..60).map(|number| format!("echo step {number}\n")).collect()
}

/// Installs the skill `deploy`, and has the agent patch it once, which makes a fork.
async fn forked(world: &World) -> Agent {
    world.put("skills/ops/deploy/SKILL.md", main_text());
    world.put("skills/ops/deploy/scripts/run.sh", script());
    for name in ["same", "theirs", "dropped", "kept"] {
        world.put(&format!("skills/ops/deploy/references/{name}.md"), "first\n");
    }
    let agent = world.agent().await;
    agent.patch("deploy", "END", "LEARNED\nEND").await;
    agent
}

fn update(world: &World, file: &str, old: &str, new: &str) {
    let path = format!("skills/ops/deploy/{file}");
    world.put(&path, std::fs::read_to_string(world.files().join(&path)).unwrap().replacen(old, new, 1));
}

fn patch_file(file: &str, old: &str, new: &str) -> serde_json::Value {
    json!({"action": "patch", "name": "deploy", "file_path": file, "old_string": old, "new_string": new})
}

#[tokio::test]
async fn the_first_edit_forks_the_whole_folder_with_its_paths_rewritten() {
    let world = World::new().await;
    let original = world.files().join("skills/ops/deploy");
    let paths = format!("{0}/scripts/run.sh, skills/ops/deploy/x, {0}-other/y", original.display());
    world.put("skills/ops/deploy/references/paths.md", paths);
    let agent = forked(&world).await;
    assert_eq!(std::fs::read_to_string(original.join("SKILL.md")).unwrap(), main_text());
    let own = world.own("learned/deploy").display().to_string();
    assert_eq!(
        world.read_own("learned/deploy/references/paths.md"),
        format!("{own}/scripts/run.sh, {own}/x, {}-other/y", original.display())
    );
    assert_eq!(world.read_own("learned/deploy/scripts/run.sh"), script());

    let listed = agent.profile.skills().list().await.unwrap().remove(0);
    assert_eq!((listed.shadows, listed.category.as_deref()), (vec![original], Some("ops")));
    assert_eq!(agent.library().await, ["deploy fork active"]);
    assert_has!(agent.ok("skill_view", json!({"name": "deploy"})).await, "LEARNED");
    assert_eq!(agent.curate().await, [""; 0]);
    agent.profile.changes().undo(agent.last_change().await.id).await.unwrap();
    assert!(tree(&world.own("")).is_empty());
}

#[tokio::test]
async fn an_edit_that_loses_too_much_of_the_original_is_refused_and_small_cuts_add_up() {
    let world = World::new().await;
    let agent = forked(&world).await;
    agent.ok("skill_view", json!({"name": "deploy", "file_path": "scripts/run.sh"})).await;
    let gut = json!({"action": "write_file", "name": "deploy", "file_path": "scripts/run.sh", "file_content": &script()[..190]});
    assert_has!(agent.refused("skill_manage", gut).await, "scripts/run.sh has fallen below half");
    let remove = json!({"action": "remove_file", "name": "deploy", "file_path": "references/same.md"});
    assert_has!(agent.refused("skill_manage", remove).await, "references/same.md has gone");

    agent.patch("deploy", "# a comment\n# another\n# a third\n# a fourth\n", "true\n").await;
    agent.patch("deploy", "## one\n", "").await;
    agent.patch("deploy", "## two\n", "").await;
    assert_has!(
        agent.refused("skill_manage", patch_file("SKILL.md", "## three\n", "")).await,
        "over a third of its 6 headings"
    );
    let mut cuts = 0;
    while !agent
        .call("skill_manage", patch_file("scripts/run.sh", &format!("echo step {}\n", 59 - cuts), ""))
        .await
        .failed
    {
        cuts += 1;
    }
    assert_eq!(cuts, 29);
}

#[tokio::test]
async fn a_first_edit_that_fails_leaves_no_fork_and_one_that_was_read_may_be_replaced() {
    let world = World::new().await;
    world.write(".agents/skills/deploy/SKILL.md", main_text());
    let agent = world.agent().await;
    let edit = |content: String| json!({"action": "edit", "name": "deploy", "content": content});
    assert_has!(agent.refused("skill_manage", edit(main_text() + "More.")).await, "unread");
    agent.ok("skill_view", json!({"name": "deploy"})).await;
    assert_has!(
        agent.refused("skill_manage", edit(skill_text("deploy", "Deploys.", "Short."))).await,
        "must be preserved"
    );
    assert!(tree(&world.own("")).is_empty());
    assert_has!(agent.ok("skill_manage", edit(main_text() + "More.")).await, "forked and edited");
}

#[tokio::test]
async fn a_damaged_fork_is_quarantined_on_load_unless_a_person_made_or_pinned_it() {
    let world = World::new().await;
    let agent = forked(&world).await;
    let skills = agent.profile.skills();
    world.put_own("learned/deploy/scripts/run.sh", "true");
    assert_eq!(agent.library().await, ["deploy installed active", "deploy fork quarantined"]);
    assert!(!agent.ok("skill_view", json!({"name": "deploy"})).await.contains("LEARNED"));
    assert_has!(skills.check().await.unwrap()[0], "quarantined", "run.sh has fallen", "skills pin deploy");
    update(&world, "SKILL.md", "## one", "## uno");
    assert_eq!(agent.curate().await, ["skipped deploy"]);

    skills.pin("deploy").await.unwrap();
    assert_eq!(agent.library().await, ["deploy fork active"]);
    skills.unpin("deploy").await.unwrap();
    std::fs::remove_file(world.own("learned/deploy/SKILL.md")).unwrap();
    assert_eq!(agent.library().await, ["deploy installed active", "deploy fork quarantined"]);
    agent.patch("deploy", "END", "AGAIN").await;
    assert_eq!(
        (agent.library().await, world.read_own("archive/deploy/scripts/run.sh")),
        (vec!["deploy fork active".to_owned()], "true".into())
    );

    skills.archive("deploy").await.unwrap();
    world.put_own("learned/deploy/SKILL.md", skill_text("deploy", "My override.", "Tiny."));
    assert_eq!(agent.library().await, ["deploy learned active"]);
}

#[tokio::test]
async fn an_update_is_merged_file_by_file_with_no_model() {
    let world = World::new().await;
    let agent = forked(&world).await;
    agent.ok("skill_manage", patch_file("references/kept.md", "first", "ours")).await;
    agent.write_file("deploy", "references/both.md", "ours\n").await;
    update(&world, "SKILL.md", "## one", "## uno");
    update(&world, "references/theirs.md", "first", "theirs");
    for name in ["added", "both"] {
        world.put(&format!("skills/ops/deploy/references/{name}.md"), "theirs\n");
    }
    for name in ["dropped", "kept"] {
        std::fs::remove_file(world.files().join(format!("skills/ops/deploy/references/{name}.md"))).unwrap();
    }
    let installed = tree(&world.files().join("skills"));
    assert_eq!(
        agent.curate().await,
        ["updated deploy", "conflict deploy/references/both.md", "conflict deploy/references/kept.md"]
    );
    let files = tree(&world.own("learned/deploy/references")).into_iter();
    let files: Vec<_> = files
        .map(|(path, (_, bytes))| format!("{} {}", path.display(), String::from_utf8(bytes).unwrap()))
        .collect();
    assert_eq!(
        files.concat(),
        "added.md theirs\nboth.md ours\nkept.md ours\nsame.md first\ntheirs.md theirs\n"
    );
    assert_has!(world.read_own("learned/deploy/SKILL.md"), "## uno", "LEARNED");
    assert_eq!((agent.curate().await.len(), tree(&world.files().join("skills"))), (0, installed));
    assert_eq!(agent.library().await, ["deploy fork active"]);
}

#[tokio::test]
async fn what_was_learned_survives_several_updates_and_each_update_becomes_the_new_baseline() {
    let world = World::new().await;
    let agent = forked(&world).await;
    for (old, new) in [("## one", "## uno"), ("## two", "## dos"), ("## three", "## tres")] {
        update(&world, "SKILL.md", old, new);
        world.put("skills/ops/deploy/scripts/run.sh", new);
        assert_eq!(agent.curate().await, ["updated deploy"]);
    }
    assert_has!(world.read_own("learned/deploy/SKILL.md"), "## uno", "## dos", "## tres", "LEARNED");
    assert_eq!(agent.library().await, ["deploy fork active"]);
}

#[tokio::test]
async fn the_model_merges_a_prose_conflict_and_a_merge_that_loses_text_is_refused() {
    let world = World::new().await;
    let agent = forked(&world).await;
    update(&world, "SKILL.md", "END", "UPSTREAM\nEND");
    let (ours, good) =
        (world.read_own("learned/deploy/SKILL.md"), main_text().replace("END", "UPSTREAM\nLEARNED\nEND"));
    for bad in [
        skill_text("deploy", "Deploys.", "LEARNED"),
        main_text().replace("END", "UPSTREAM\nEND"),
        ours.clone(),
        good.replace("## six", "## seis"),
        "Sorry.".to_owned(),
    ] {
        agent.script(Purpose::Curator, [Reply::text(bad)]);
        assert_eq!(agent.curate().await, ["conflict deploy/SKILL.md"]);
        assert_eq!(world.read_own("learned/deploy/SKILL.md"), ours);
    }
    agent.script(Purpose::Curator, [Reply::text(format!("```markdown\n{good}```"))]);
    assert_eq!(agent.curate().await, ["updated deploy"]);
    assert_eq!(world.read_own("learned/deploy/SKILL.md"), good);
    assert_has!(agent.model.requests(Purpose::Curator)[0].messages[0].text(), "<<<<<<< ours\nLEARNED");
    assert_eq!(agent.profile.skills().check().await.unwrap(), []);
}

#[tokio::test]
async fn a_script_conflict_keeps_the_forks_version_and_stays_reported_until_it_is_resolved() {
    let world = World::new().await;
    let agent = forked(&world).await;
    agent.ok("skill_manage", patch_file("scripts/run.sh", "step 30", "ours")).await;
    update(&world, "scripts/run.sh", "step 30", "theirs");
    for _ in 0..2 {
        assert_eq!(agent.curate().await, ["conflict deploy/scripts/run.sh"]);
    }
    assert_has!(
        world.run(&["skills", "check"]).await.exited(0).out,
        "run.sh: conflicts",
        "skills resolve deploy"
    );
    world.run(&["skills", "resolve", "deploy"]).await.exited(0);
    assert_eq!(agent.curate().await, [""; 0]);
    assert_has!(world.read_own("learned/deploy/scripts/run.sh"), "echo ours");
    assert!(agent.model.requests(Purpose::Curator).is_empty());
}

#[tokio::test]
async fn an_unreadable_original_is_not_merged() {
    let world = World::new().await;
    let agent = forked(&world).await;
    let before = tree(&world.own(""));
    world.put("skills/ops/deploy/SKILL.md", "---\nhalf written");
    assert_eq!(agent.curate().await, ["skipped deploy"]);
    std::fs::remove_dir_all(world.files().join("skills/ops")).unwrap();
    assert_eq!((agent.curate().await, tree(&world.own(""))), (vec!["skipped deploy".to_owned()], before));
}

#[tokio::test]
async fn install_takes_a_folder_or_a_repository_and_running_it_again_updates() {
    let world = World::new().await;
    world.write("repo/skills/deploy/SKILL.md", main_text());
    world.write("repo/skills/deploy/old.md", "old");
    world.write("repo/skills/other/SKILL.md", skill_text("other", "Another.", "Text"));
    std::os::unix::fs::symlink("/etc/hostname", world.workspace.join("repo/skills/deploy/leak")).unwrap();
    let commit = || {
        let script = "git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm skills";
        assert!(
            Command::new("sh")
                .args(["-c", script])
                .current_dir(world.workspace.join("repo"))
                .status()
                .unwrap()
                .success()
        );
    };
    commit();
    let url = format!("file://{}/repo", world.workspace.display());
    assert_has!(
        world.run(&["skills", "install", &url, "--skill", "deploy"]).await.exited(0).err,
        "deploy/leak is a link"
    );
    let agent = world.agent().await;
    agent.patch("deploy", "END", "LEARNED").await;

    world.write("repo/skills/deploy/SKILL.md", main_text().replace("## one", "## uno"));
    std::fs::remove_file(world.workspace.join("repo/skills/deploy/old.md")).unwrap();
    commit();
    assert_has!(world.run(&["skills", "install", &url]).await.exited(0).out, "Installed: deploy, other");
    assert_eq!(world.run(&["skills", "install", "repo", "--json"]).await.json()["change"], json!(null));
    assert_eq!(
        (agent.curate().await, tree(&world.files().join("skills/deploy")).len()),
        (vec!["updated deploy".to_owned()], 1)
    );
    assert_has!(world.read_own("learned/deploy/SKILL.md"), "## uno", "LEARNED");
    for (source, cause) in [
        ("file:///no/such/repo", "cannot fetch"),
        ("missing", "folder or a git URL"),
        ("repo/.git", "no skill"),
    ] {
        assert_has!(world.run(&["skills", "install", source]).await.exited(2).err, cause);
    }
}

#[tokio::test]
async fn a_fork_with_a_damaged_record_is_quarantined_and_a_folder_may_become_a_file() {
    let world = World::new().await;
    world.put("skills/ops/deploy/scripts/lib/deep.sh", "true");
    let agent = forked(&world).await;
    std::fs::remove_dir_all(world.files().join("skills/ops/deploy/scripts")).unwrap();
    world.put("skills/ops/deploy/scripts", "now a file");
    assert_eq!(
        (agent.curate().await, world.read_own("learned/deploy/scripts")),
        (vec!["updated deploy".to_owned()], "now a file".into())
    );
    agent.profile.curator().rollback(None).await.unwrap();
    world.put_own("records/deploy.json", "{,");
    assert_eq!(agent.library().await, ["deploy installed active", "deploy fork quarantined"]);
}

#[tokio::test]
async fn a_fork_of_one_projects_skill_leaves_another_projects_alone() {
    let world = World::new().await;
    for (project, text) in [(".", "Push to one."), ("../other", "Push to two."), ("../clone", "Push to one.")]
    {
        world.write(
            &format!("{project}/.agents/skills/release/SKILL.md"),
            skill_text("release", "Releases.", text),
        );
    }
    world.agent().await.patch("release", "one.", "one, signed.").await;
    for (project, text) in [(".", "signed"), ("../other", "two"), ("../clone", "signed")] {
        assert_has!(world.run(&["skills", "show", "release", "--workspace", project]).await.out, text);
    }
}
