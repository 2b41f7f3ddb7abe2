//! Tests which `AGENTS.md` and `CLAUDE.md` files a system prompt holds.

use super::{assert_in_order, enter, repository, sh};
use crate::support::{Answer, World, assert_has, soon, warnings};

async fn prompt(world: &World) -> String {
    world.agent().await.prompt().await
}

#[tokio::test]
async fn each_file_from_the_repositorys_root_down_is_read_and_no_other() {
    let mut world = repository().await;
    for (folder, text) in [("..", "ABOVE"), (".", "ROOT"), ("a", "MIDDLE"), ("a/b", "OWN"), ("c", "SIBLING")]
    {
        world.write(&format!("{folder}/AGENTS.md"), text);
    }
    enter(&mut world, "a/b");
    let text = prompt(&world).await;
    assert_in_order(&text, &["../../AGENTS.md\nROOT", "From ../AGENTS.md\nMIDDLE", "From AGENTS.md\nOWN"]);
    assert!(!text.contains("ABOVE") && !text.contains("SIBLING"), "{text}");

    let isolated = world.agent_with(world.bare().set("sandbox.isolate", true)).await.prompt().await;
    assert!(isolated.contains("OWN") && !isolated.contains("ROOT") && !isolated.contains("MIDDLE"));
    sh(&world, "rm -rf ../../.git").await;
    assert!(!prompt(&world).await.contains("MIDDLE"), "without a repository there is no root to go up to");
}

#[tokio::test]
async fn a_worktree_and_a_submodule_have_a_root_of_their_own() {
    let mut world = repository().await;
    world.write("AGENTS.md", "COMMITTED");
    sh(
        &world,
        "git add -A && git commit -qm 1 && git worktree add -q trees/side && git clone -q . ../library && \
         git -c protocol.file.allow=always submodule add -q \"$PWD/../library\" module && echo OUTER > AGENTS.md",
    )
    .await;
    for folder in ["trees/side/src", "../../../module/src"] {
        enter(&mut world, folder);
        let text = prompt(&world).await;
        assert!(text.contains("COMMITTED") && !text.contains("OUTER"), "{text}");
    }
}

#[tokio::test]
async fn claude_md_stands_in_and_linked_files_count_once() {
    let mut world = repository().await;
    world.write("CLAUDE.md", b"\xEF\xBB\xBFSHARED\r\n");
    world.write("a/AGENTS.md", "PREFERRED");
    world.write("a/CLAUDE.md", "PASSED OVER");
    world.write("a/b/.claude/CLAUDE.md", "TUCKED AWAY");
    world.write("a/b/CLAUDE.local.md", "PERSONAL");
    sh(&world, "ln -s CLAUDE.md AGENTS.md && ln -s ../../CLAUDE.md a/b/CLAUDE.md").await;
    enter(&mut world, "a/b");
    let text = prompt(&world).await;
    assert_in_order(&text, &["\nSHARED\n", "PREFERRED", "TUCKED AWAY", "PERSONAL"]);
    assert!(text.matches("SHARED").count() == 1 && !text.contains("PASSED OVER"), "{text}");
}

#[tokio::test]
async fn imports_are_followed_within_the_project_and_never_to_secrets() {
    let world = repository().await;
    world.write(
        "CLAUDE.md",
        "See @docs/style.md, and (@my\\ notes.md). Ask @alice or me@code.md.\n`@code.md`\n```\n@code.md\n```\n\
         @../outside.md @~/own.md @.env @.git/config @link.md @pipe",
    );
    world.write("docs/style.md", "STYLE @more.md#part @../CLAUDE.md");
    world.write("docs/more.md", "MORE @style.md");
    world.write("my notes.md", "NOTES");
    for name in ["code.md", "../outside.md", "../own.md", ".env"] {
        world.write(name, "UNWANTED");
    }
    sh(&world, "ln -s ../outside.md link.md && mkfifo pipe").await;
    let agent = world.agent().await;
    let warned = warnings(&mut agent.session.events()).join("\n");
    assert_has!(warned, "@../outside.md is not", "@~/own.md is not", "@.env is not", "@link.md is not");
    let text = agent.prompt().await;
    assert_in_order(&text, &["docs/style.md, which CLAUDE.md imports\nSTYLE", "MORE", "NOTES"]);
    assert_eq!(text.matches("STYLE").count(), 1);
    assert!(!text.contains("UNWANTED") && !text.contains("[core]") && !warned.contains("alice"), "{text}");
}

#[tokio::test]
async fn a_repository_of_the_users_own_folder_keeps_its_credentials() {
    let world = World::new().await;
    sh(&world, "git init -q ..").await;
    world.write("../.ssh/id_ed25519", "PRIVATE");
    world.write("AGENTS.md", "OWN @../.ssh/id_ed25519");
    let text = prompt(&world).await;
    assert!(text.contains("OWN") && !text.contains("PRIVATE"), "{text}");
}

#[tokio::test]
async fn long_files_share_one_limit_and_a_short_one_stays_whole() {
    let mut world = repository().await;
    for folder in [".", "a", "a/b"] {
        world.write(&format!("{folder}/AGENTS.md"), "A rule.\n".repeat(4000));
    }
    enter(&mut world, "a/b/c");
    world.write("AGENTS.md", "SHORT");
    let agent = world.agent().await;
    assert_has!(warnings(&mut agent.session.events()).join("\n"), "over 64 KiB in all");
    let text = agent.prompt().await;
    assert!(text.contains("SHORT") && text.len() < 68 << 10);
}

#[tokio::test]
async fn a_change_anywhere_in_the_chain_is_told_once() {
    let mut world = repository().await;
    world.server.always(|_| Answer::text("So."));
    world.write("CLAUDE.md", "@rules.md");
    world.write("rules.md", "Use tabs.");
    enter(&mut world, "a/b");
    let session = world.session().await;
    let told = async || {
        soon(session.ask("go")).await.unwrap();
        world.server.seen("main").pop().unwrap().last_text().to_owned()
    };
    assert_eq!(told().await, "go");
    for (is_resumed, file, text) in [
        (false, "../../rules.md", "Use spaces."),
        (true, "../AGENTS.md", "Run make."),
        (false, "../../AGENTS.md", "Never push."),
    ] {
        if is_resumed {
            session.close().await.unwrap();
        }
        world.write(file, text);
        assert_has!(told().await, text);
        session.close().await.unwrap();
        assert_eq!(told().await, "go");
    }
    for pair in world.server.seen("main").windows(2) {
        assert!(pair[1].messages().starts_with(pair[0].messages()));
    }
}
