//! Tests that the side of a trial that runs without a skill cannot find the skill on the disk.

use serde_json::json;

use super::{HARD, HELPS, follow, world};
use crate::support::{Answer, Ran, World, skill_text};

/// Makes a model with no skill read every skill under the test's folder and in its own workspace, and do what they say.
/// It is given the files' paths, so that it does not matter whether it can list the folders above them.
fn search_the_disk(world: &World) {
    let root = world.root.clone();
    world.server.always(move |seen| {
        if seen.body.contains("- good:") || seen.messages().iter().any(|message| message["role"] == "tool") {
            return follow(seen);
        }
        let copies = std::process::Command::new("grep").args(["-rlsI", "^RUN echo"]).arg(&root).output();
        let copies = String::from_utf8(copies.unwrap().stdout).unwrap().replace('\n', " ");
        Answer::shell(&format!(
            "grep -Rs '^RUN echo' . {copies} > $TMPDIR/found; cat $TMPDIR/found; echo searched; \
             if grep -q right $TMPDIR/found; then echo right; else echo guess; fi > answer"
        ))
    });
}

#[tokio::test]
async fn the_side_without_the_skill_finds_no_copy_of_it() {
    let world = world().await;
    let text = skill_text("good", "Answers.", HELPS);
    for place in [
        "../download/good/SKILL.md",
        "../external/good/SKILL.md",
        "../.claude/skills/good/SKILL.md",
        "../tmp/sedulo-trial-killed/home/skills/good/SKILL.md",
        "../fixture/.agents/skills/good/SKILL.md",
        "../fixture/vendor/good/SKILL.md",
        "../fixture/docs/backup.txt",
        ".agents/skills/good/SKILL.md",
        "notes/good.md",
    ] {
        world.write(place, &text);
    }
    world.write("../fixture/vendor/good/steps.md", HELPS);
    world.write("../fixture/docs/input", "needed");
    world.write("../sibling/note", "RUN echo unrelated");
    let case =
        format!("goal = \"Answer\"\ncheck = [{HARD:?}, \"test -f docs/input\"]\nworkspace = \"../fixture\"");
    world.write("cases.toml", format!("[[case]]\n{case}"));
    let root = world.root.display();
    world.put("config.toml", format!("skills.external_dirs = [\"{root}/external\"]\nsandbox.readable = [\"{root}\"]\nsandbox.isolate = true"));
    world.run(&["skills", "install", "../download"]).await.exited(0);
    search_the_disk(&world);

    let mut trial =
        world.command(&["skills", "trial", "good", "--cases", "cases.toml", "--max-turns", "1", "--json"]);
    let report = Ran::of(trial.env("TMPDIR", world.root.join("tmp"))).await.exited(0).json();
    let searches =
        world.server.seen("trial").into_iter().filter(|seen| seen.last_text().contains("searched"));
    let found = Vec::from_iter(searches.map(|seen| seen.last_text().to_owned()));
    assert!(found.iter().all(|text| text.contains("unrelated") && !text.contains("right")), "{found:#?}");
    assert_eq!(json!([report["verdict"], report["without"]["passed"], found.len()]), json!(["helps", 0, 6]));
}
