//! Tests that skill files load in the forms that people write, and that each file which cannot load is reported.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{World, assert_has, drain, skill_text};

#[tokio::test]
async fn a_skill_saved_in_any_ordinary_way_reads_the_same() {
    let world = World::new().await;
    let skills = world.agent().await.profile.skills();
    let plain = skill_text("tidy", "\"Café: tidy up\"", "Text\n---\nname: not-this\n---");
    let utf16 = [0xFE, 0xFF].into_iter().chain(plain.encode_utf16().flat_map(u16::to_be_bytes)).collect();
    let heads = [
        "name: tidy\ndescription: Café: tidy up",
        "description: >\n  Café:\n  tidy up\nname: 'tidy'  # comment",
        "name: tidy\ndescription: |-\n  Café:\n  tidy up\ntags: [unclosed\nversion: 1",
        "name:\ttidy\ndescription: Café: tidy\n  up",
        "  name: tidy\n  description: Café: tidy up",
        "name : tidy\ndescription: Café: tidy up\ndescription: second",
    ];
    let texts = [
        plain.replace('\n', "\r\n"),
        format!("\u{FEFF}{plain}"),
        format!("\n\n{}", plain.replace("---", "---  ")),
    ];
    let texts = texts.into_iter().chain(heads.map(|head| format!("---\n{head}\n---\nText")));
    for bytes in texts.map(String::into_bytes).chain([utf16]) {
        world.put("skills/tidy/SKILL.md", &bytes);
        let found: Vec<_> =
            skills.list().await.unwrap().into_iter().map(|skill| (skill.name, skill.description)).collect();
        assert_eq!(
            found,
            [("tidy".to_owned(), "Café: tidy up".to_owned())],
            "{}",
            String::from_utf8_lossy(&bytes)
        );
        std::fs::remove_dir_all(world.files().join("skills/tidy")).unwrap();
        assert!(skills.list().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn odd_skills_load_broken_ones_are_named_and_check_explains_each() {
    let world = World::new().await;
    world.put(
        "skills/.curated/deep/er/PDF Tools/skill.md",
        skill_text("PDF Tools", &"long ".repeat(400), "Text"),
    );
    world.put("skills/folder/SKILL.md", skill_text("other-name", "Use when: needed", "Text"));
    world.put("skills/folder/references/sample/SKILL.md", skill_text("sample", "An example.", "Text"));
    world.put("skills/folder/child/SKILL.md", skill_text("child", "Nested.", "Text"));
    world.put("skills/bare/SKILL.md", "# Bare heading\nText");
    world.put("skills/unclosed/SKILL.md", "\n---\nname: unclosed\nText");
    world.put("skills/latin/SKILL.md", b"---\nname: latin\ndescription: caf\xE9\n---\nText");
    world.put("skills/empty/SKILL.md", "");
    world.put("skills/forgotten/README.md", "Text");
    world.put("skills/loose.md", skill_text("loose", "In no folder.", "Text"));
    world.write("../elsewhere/linked/SKILL.md", skill_text("linked", "By a link.", "Text"));
    let root = world.files().join("skills");
    for (name, target) in [
        ("linked", world.root.join("elsewhere/linked")),
        ("dangling", "gone".into()),
        ("loop", "loop".into()),
        ("up", root.clone()),
    ] {
        symlink(target, root.join(name)).unwrap();
    }
    world.put("skills/pipe/keep", "");
    assert!(std::process::Command::new("mkfifo").arg(root.join("pipe/SKILL.md")).status().unwrap().success());

    let agent = world.agent().await;
    assert_eq!(agent.skill_names().await, ["bare", "child", "linked", "other-name", "PDF Tools"]);
    for name in ["pdf tools", "folder", "other-name", "linked"] {
        assert_has!(agent.ok("skill_view", json!({"name": name})).await, "Text");
    }
    assert_has!(agent.refused("skill_view", json!({"name": "latin"})).await, "line 3 is not UTF-8");
    assert_has!(
        format!("{:?}", drain(&mut agent.session.events())),
        "dangling",
        "1 more skills cannot be loaded"
    );
    assert_has!(world.run(&["skills", "list"]).await.exited(0).err, "unclosed/SKILL.md: line 2");
    assert_has!(
        world.run(&["skills", "check"]).await.exited(1).out,
        "skill.md: loads here, but other programs need the name SKILL.md",
        "`pdf-tools`",
        "cut at 1024",
        "folder/SKILL.md: line 3: `description` is not valid YAML",
        "`other-name` is not its folder's",
        "bare/SKILL.md: it has no `description`",
        "latin/SKILL.md: line 3",
        "empty/SKILL.md: line 1",
        "forgotten: has no SKILL.md",
        "loose.md: is not a skill",
        "dangling: is a link that leads nowhere",
        "loop: is a link that leads nowhere",
        "up: is a link to a folder that was already read",
        "pipe/SKILL.md: cannot be read",
        "5 skills, 6 errors",
    );
}

#[tokio::test]
async fn list_prompt_and_loader_agree_on_a_name_that_several_sources_have() {
    let world = World::new().await;
    let sources = ["../home/profiles/default/learned", ".agents/skills", "../home/skills", "../external"];
    for source in sources {
        world.write(
            &format!("{source}/twin/SKILL.md"),
            skill_text("twin", &format!("From {source}."), source),
        );
    }
    let first = world.agent_with(world.bare().set("skills.external_dirs", "../external")).await;
    for (index, source) in sources.into_iter().enumerate() {
        let agent = first.next_session().await;
        let listed = agent.profile.skills().in_workspace(&world.workspace).list().await.unwrap();
        assert_eq!((listed.len(), listed[0].shadows.len()), (1, 3 - index));
        assert_eq!(listed[0].description, format!("From {source}."));
        assert_has!(agent.prompt().await, &format!("- twin: From {source}.\n"));
        assert_has!(agent.ok("skill_view", json!({"name": "twin"})).await, &format!("\n{source}\n"));
        std::fs::remove_dir_all(world.workspace.join(source).join("twin")).unwrap();
    }
}

#[tokio::test]
async fn a_workspace_cannot_link_its_way_to_another_profiles_skills() {
    let world = World::new().await;
    world.put("profiles/other/learned/private/SKILL.md", skill_text("private", "Theirs.", "Text"));
    world.write(".agents/skills/file/keep", "");
    let private = world.files().join("profiles/other/learned/private");
    symlink(&private, world.workspace.join(".agents/skills/folder")).unwrap();
    symlink(private.join("SKILL.md"), world.workspace.join(".agents/skills/file/SKILL.md")).unwrap();
    assert!(world.agent().await.skill_names().await.is_empty());
    assert_eq!(world.run(&["skills", "check"]).await.out.matches("leaves the workspace").count(), 2);
}

#[tokio::test]
async fn with_a_thousand_skills_the_index_keeps_to_its_budget_and_search_finds_any() {
    let world = World::new().await;
    let bare = world.agent().await.prompt().await.len();
    for number in 0..1000 {
        let (name, description) = (
            format!("task-{number:03}"),
            format!("Handles the code{number}x case. {}", "Filler. ".repeat(30)),
        );
        world.put(&format!("skills/{name}/SKILL.md"), skill_text(&name, &description, "Text"));
    }
    let agent = world.agent().await;
    agent.profile.skills().pin("task-999").await.unwrap();
    let prompt = agent.next_session().await.prompt().await;
    assert!(prompt.chars().count() < bare + 6000 + 200, "{}", prompt.len());
    assert_has!(prompt, "- task-999: ", "more: search them with skills_list");
    for (query, name) in [("handles the code777x case", "task-777"), ("task-500", "task-500")] {
        assert!(agent.ok("skills_list", json!({"query": query})).await.starts_with(&format!("- {name}:")));
    }
    assert_has!(agent.ok("skills_list", json!({})).await, "1000 in all");
}

#[tokio::test]
async fn a_skill_as_large_as_real_ones_loads_and_can_be_archived() {
    let world = World::new().await;
    world.put_own(
        "learned/huge/SKILL.md",
        skill_text("huge", "Large.", &format!("{}THE END", "word ".repeat(40_000))),
    );
    (0..1200).for_each(|number| {
        world.put_own(&format!("learned/huge/references/{number}.md"), number.to_string())
    });
    let agent = world.agent().await;
    assert_has!(agent.ok("skill_view", json!({"name": "huge"})).await, " more]", "Continue with offset");
    assert_has!(agent.ok("skill_view", json!({"name": "huge", "offset": 190_000})).await, "THE END");
    assert_eq!(
        agent.ok("skill_view", json!({"name": "huge", "file_path": "references/1199.md"})).await,
        "1199"
    );
    agent.ok("skill_manage", json!({"action": "delete", "name": "huge"})).await;
    assert_eq!(world.read_own("archive/huge/references/1199.md"), "1199");
}
