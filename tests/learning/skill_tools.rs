//! Tests what the skill tools let a model do, and what they refuse.

use std::os::unix::fs::PermissionsExt;

use sedulo::SkillOrigin;
use serde_json::{Value, json};

use crate::support::{Agent, Ran, World, assert_has, skill_text, tree};

fn create(name: &str, content: &str) -> Value {
    json!({"action": "create", "name": name, "content": content})
}

#[tokio::test]
async fn a_created_skill_is_offered_by_name_and_description_and_its_use_is_counted() {
    let world = World::new().await;
    let agent = world.agent().await;
    let content = skill_text("bisecting", "Find the commit that broke a test.", "SECRET STEPS");
    agent
        .ok(
            "skill_manage",
            json!({"action": "create", "name": "bisecting", "content": content, "category": "git"}),
        )
        .await;
    agent.write_file("bisecting", "scripts/run.sh", "#!/bin/sh\necho hi\n").await;
    let mode = world.own("learned/bisecting/scripts/run.sh").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);

    let next = agent.next_session().await;
    let prompt = next.prompt().await;
    assert_has!(prompt, "- bisecting: Find the commit that broke a test.");
    assert!(!prompt.contains("SECRET"));
    assert_has!(next.ok("skill_view", json!({"name": "bisecting"})).await, "SECRET STEPS", "scripts/run.sh");
    assert_has!(next.ok("skills_list", json!({"category": "git"})).await, "bisecting");
    assert_has!(next.ok("skills_list", json!({"category": "web"})).await, "None found");
    assert_has!(world.run(&["skills", "show", "bisecting"]).await.exited(0).out, "SECRET STEPS");

    let listed = world.run(&["skills", "list", "--json"]).await.json();
    for (key, value) in [
        ("origin", json!("learned")),
        ("state", json!("active")),
        ("pinned", json!(false)),
        ("uses", json!(1)),
        ("edits", json!(1)),
    ] {
        assert_eq!(listed[0][key], value, "{key}");
    }
}

const AWKWARD: [&str; 8] = [
    "description: Use when: the build fails # always",
    "name: Other Name\ndescription: \"He said \\\"no\\\" --- twice\"\nversion: 1.2\nplatforms: [linux, macos]",
    "description: >-\n  Folded over\n  two lines\nmetadata:\n  hermes: {tags: [a, b]}\n  empty: {}",
    "description: yes\nallowed-tools: [Read, Bash]\nlicense: MIT\ncompatibility: [linux]",
    "description: 2024\nmetadata: plain text\n\"odd: key\": \"----\"",
    "description: '@start & *star, 中文 😀 \\ backslash'\nmetadata:\n  note: \"line\\nbreak\"",
    "description: [TODO] tidy\nauthor:",
    "description: - dash\nmetadata: {}",
];

async fn create_awkward(agent: &Agent) -> Vec<String> {
    let names = ["alpha", "bravo", "123", "null", "echo-2", "foxtrot", "golf", "hotel"];
    for (name, head) in names.into_iter().zip(AWKWARD) {
        agent
            .ok("skill_manage", create(name, &format!("\u{FEFF}---\r\n{head}\r\n---\r\nBody\r\n---\r\nMore")))
            .await;
    }
    agent.patch("alpha", "description: \"Use", "version: 2\ndescription: \"Now: use").await;
    names.map(str::to_owned).into()
}

#[tokio::test]
async fn whatever_frontmatter_a_model_writes_is_saved_clean_and_reads_back() {
    let world = World::new().await;
    let agent = world.agent().await;
    let skills = agent.profile.skills();
    let mut descriptions = Vec::new();
    for name in create_awkward(&agent).await {
        descriptions.push(skills.read(&name, None).await.unwrap().0.description);
    }
    assert_eq!(skills.check().await.unwrap(), []);
    assert_eq!(
        descriptions[..5],
        [
            "Now: use when: the build fails # always",
            "He said \"no\" --- twice",
            "Folded over two lines",
            "yes",
            "2024"
        ]
    );
    assert_has!(
        world.read_own("learned/bravo/SKILL.md"),
        "name: bravo\n",
        "metadata:\n  platforms: linux, macos\n"
    );
}

#[tokio::test]
#[ignore = "needs `agentskills` from the Python package skills-ref; .ci/run installs it"]
async fn created_skills_pass_the_reference_validator() {
    let world = World::new().await;
    for name in create_awkward(&world.agent().await).await {
        Ran::of(world.program("agentskills").arg("validate").arg(world.own("learned").join(name)))
            .await
            .exited(0);
    }
    world.put("skills/Bad/SKILL.md", skill_text("Bad", "Shows that it can fail.", "Text."));
    Ran::of(world.program("agentskills").arg("validate").arg(world.files().join("skills/Bad")))
        .await
        .exited(1);
}

#[tokio::test]
async fn a_skill_that_would_be_invalid_is_refused_with_the_remedy() {
    let world = World::new().await;
    let agent = world.agent().await;
    let good = skill_text("x", "Fine.", "Steps.");
    for (name, content, remedy) in [
        ("My Skill", good.clone(), "`my-skill`"),
        ("../escape", good.clone(), "`escape`"),
        ("a--b", good.clone(), "single hyphens"),
        ("plain", "# No frontmatter".to_owned(), "description: What it does"),
        ("hollow", skill_text("hollow", "Fine.", ""), "no text"),
        ("wordy", skill_text("wordy", &"x".repeat(1025), "Steps."), "1024"),
        ("sneaky", skill_text("sneaky", "Fine.", "a\u{2066}b"), "U+2066"),
        ("escaped", skill_text("escaped", "\"a\\u202Eb\"", "Steps."), "U+202E"),
    ] {
        assert_has!(agent.refused("skill_manage", create(name, &content)).await, remedy);
    }
    assert!(tree(&world.files().join("profiles")).is_empty());
}

#[tokio::test]
async fn a_near_duplicate_name_is_refused_and_points_at_the_existing_skill() {
    let world = World::new().await;
    world.put("skills/debug-flaky-tests/SKILL.md", skill_text("debug-flaky-tests", "The first.", "Steps."));
    let agent = world.agent().await;
    for name in [
        "debug-flaky-tests",
        "debugging-flaky-test",
        "flaky-tests-debug",
        "debug-flaky-tests-v2",
        "how-to-debug-flaky-tests",
        "debugflaky-tests",
    ] {
        let refusal =
            agent.refused("skill_manage", create(name, &skill_text(name, "Again.", "Steps."))).await;
        assert_has!(refusal, "`debug-flaky-tests` already exists", "The first.");
    }
    for name in [
        "debug-slow-tests",
        "deploy-eks",
        "deploy-aks",
        "python2-port",
        "python3-port",
        "step-1",
        "step-2",
        "csv-to-json",
        "json-to-csv",
        "venv",
    ] {
        agent.create(name, "Steps.").await;
        agent.ok("skill_view", json!({"name": name})).await;
    }
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_a_skill() {
    let world = World::new().await;
    world.write("../secret/key.txt", "SECRET");
    let agent = world.agent().await;
    agent.create("deploying", "Steps.").await;
    std::os::unix::fs::symlink(world.root.join("secret"), world.own("learned/deploying/out")).unwrap();
    let absolute = world.root.join("secret/key.txt").display().to_string();
    for path in
        ["../../memories/USER.md", &absolute, "out/key.txt", "out/new.txt", "out", "a//b", "nested/SKILL.md"]
    {
        let shown = agent.refused("skill_view", json!({"name": "deploying", "file_path": path})).await;
        assert!(!shown.contains("SECRET"));
        agent
            .refused(
                "skill_manage",
                json!({"action": "write_file", "name": "deploying", "file_path": path, "file_content": "x"}),
            )
            .await;
    }
    agent
        .refused(
            "skill_manage",
            json!({"action": "remove_file", "name": "deploying", "file_path": "out/key.txt"}),
        )
        .await;
    assert_eq!(
        tree(&world.root.join("secret")).into_values().map(|(_, bytes)| bytes).collect::<Vec<_>>(),
        [b"SECRET"]
    );
}

#[tokio::test]
async fn an_installed_skill_is_archived_by_hiding_it() {
    let world = World::new().await;
    world.put("skills/ops/theirs/SKILL.md", skill_text("theirs", "By a person.", "Steps."));
    let (agent, before) = (world.agent().await, tree(&world.files().join("skills")));
    agent.ok("skill_view", json!({"name": "theirs"})).await;
    assert_has!(
        agent.refused("skill_manage", json!({"action": "delete", "name": "theirs"})).await,
        "installed"
    );
    agent.profile.skills().archive("theirs").await.unwrap();
    assert_has!(agent.refused("skill_view", json!({"name": "theirs"})).await, "sedulo skills restore theirs");
    agent.profile.skills().restore("theirs").await.unwrap();
    assert_eq!(agent.profile.skills().list().await.unwrap()[0].origin, SkillOrigin::Installed);
    assert_eq!(tree(&world.files().join("skills")), before);
}

#[tokio::test]
async fn overwriting_needs_the_whole_file_to_have_been_read_and_to_be_unchanged() {
    let world = World::new().await;
    world.put_own("learned/big/SKILL.md", skill_text("big", "Large.", "Steps."));
    let script = "echo line\n".repeat(6000);
    world.put_own("learned/big/scripts/run.sh", &script);
    let agent = world.agent().await;
    let write = json!({"action": "write_file", "name": "big", "file_path": "scripts/run.sh", "file_content": "short"});
    let view = |offset: usize| json!({"name": "big", "file_path": "scripts/run.sh", "offset": offset});
    assert_has!(agent.refused("skill_manage", write.clone()).await, "unread");
    assert_has!(agent.ok("skill_view", view(0)).await, "Continue with offset 51200");
    assert_has!(agent.refused("skill_manage", write.clone()).await, "only in part");
    agent.ok("skill_view", view(51200)).await;
    world.put_own("learned/big/scripts/run.sh", "echo by hand\n");
    assert_has!(agent.refused("skill_manage", write.clone()).await, "has changed since");
    agent.ok("skill_view", view(0)).await;
    agent.ok("skill_manage", write).await;

    let edit = |name| json!({"action": "edit", "name": "big", "content": skill_text(name, "Small.", "New.")});
    assert_has!(agent.refused("skill_manage", edit("big")).await, "unread");
    agent.ok("skill_view", json!({"name": "big"})).await;
    assert_has!(agent.refused("skill_manage", edit("renamed")).await, "cannot rename");
    agent.ok("skill_manage", edit("big")).await;
    assert_has!(world.read_own("learned/big/SKILL.md"), "Small.", "New.");
}

#[tokio::test]
async fn delete_archives_and_a_pin_forbids_it() {
    let world = World::new().await;
    let agent = world.agent().await;
    agent.create("deploying", "Steps.").await;
    let delete = json!({"action": "delete", "name": "deploying"});
    world.run(&["skills", "pin", "deploying"]).await.exited(0);
    assert_has!(agent.refused("skill_manage", delete.clone()).await, "pinned");
    world.run(&["skills", "unpin", "deploying"]).await.exited(0);
    agent.ok("skill_manage", delete).await;

    assert_eq!(world.run(&["skills", "list", "--json"]).await.json(), json!([]));
    assert_eq!(world.run(&["skills", "list", "--all", "--json"]).await.json()[0]["state"], "archived");
    assert_has!(
        world.run(&["skills", "show", "deploying"]).await.exited(2).err,
        "sedulo skills restore deploying"
    );
    agent.create("deploying", "A second one.").await;
    assert_has!(world.run(&["skills", "restore", "deploying"]).await.exited(1).err, "is in its place");
}

#[tokio::test]
async fn frontmatter_keeps_its_values_as_they_were_written() {
    let world = World::new().await;
    let head = "description: Use when it says fixes #12 or so\nversion: 1.10\nmetadata:\n  zip: 01234\n  ok: [no, 0x1F]";
    world.agent().await.ok("skill_manage", create("closing", &format!("---\n{head}\n---\nSteps."))).await;
    assert_has!(
        world.read_own("learned/closing/SKILL.md"),
        "fixes #12 or so",
        "\"1.10\"",
        "\"01234\"",
        "ok: no, 0x1F"
    );
}
