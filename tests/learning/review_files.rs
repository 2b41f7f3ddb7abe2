//! Tests that whatever a review writes outside memory and skills is in its change.

use std::os::unix::fs::{PermissionsExt, symlink};

use sedulo::{Error, Message, Purpose, Reply, Review, RuntimeBuilder, Tool, ToolContext, ToolError};
use serde_json::json;

use crate::support::{Agent, World, assert_has, remember, soon, tree};

const NOTE: &str = "One\nTwo\nThree\nFour\nFive\n";

async fn world() -> World {
    let world = World::new().await;
    world.write("../vault/note.md", NOTE);
    world
}

fn builder(world: &World) -> RuntimeBuilder {
    world.bare().set("review.allowed_toolsets", "memory, file").set("review.extra_roots", "../vault")
}

fn read(path: &str) -> Reply {
    Reply::call("read_file", json!({"path": path}))
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write_file", json!({"path": path, "content": content}))
}

fn patch(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("patch", json!({"path": path, "old_string": old, "new_string": new}))
}

/// Runs a turn and a review that makes these calls. Gives the review, and the result of each call.
async fn review(agent: &Agent, calls: Vec<Reply>) -> (Review, Vec<String>) {
    agent.prompt().await;
    agent.script(Purpose::Review, calls.into_iter().chain([Reply::text("Saved.")]));
    let review = soon(agent.profile.review(agent.session.id())).await.unwrap().unwrap();
    let messages = agent.model.requests(Purpose::Review).pop().unwrap().messages;
    let results = messages.iter().filter(|message| matches!(message, Message::Tool(_)));
    (review, results.map(|message| message.text().to_owned()).collect())
}

#[tokio::test]
async fn every_kind_of_write_is_a_step_of_the_reviews_change_and_is_undone_with_it() {
    let world = world().await;
    world.write("run.sh", "true\n");
    world.write("old.txt", "Old.\n");
    std::fs::set_permissions(world.workspace.join("run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    let files = || (tree(&world.root.join("vault")), tree(&world.workspace));
    let (agent, before) = (world.agent_with(builder(&world)).await, files());
    let moving = "*** Begin Patch\n*** Update File: run.sh\n*** Move to: bin/run.sh\n@@\n-true\n+false\n*** Delete File: old.txt\n*** End Patch";
    let (review, results) = review(
        &agent,
        vec![
            Reply::call("memory", remember("Keeps a vault.")),
            read("../vault/note.md"),
            write("../vault/note.md", "New\n"),
            patch("../vault/note.md", "New", "Newer"),
            write("../vault/deep/er/SKILL.md", "Made.\n"),
            read("run.sh"),
            read("old.txt"),
            Reply::call("patch", json!({"patch": moving})),
        ],
    )
    .await;
    assert!(results.iter().all(|text| !text.starts_with("error")), "{results:?}");
    assert_eq!([world.read("../vault/note.md"), world.read("bin/run.sh")], ["Newer\n", "false\n"]);
    assert_eq!(world.workspace.join("bin/run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert_has!(
        review.summary,
        "Memory updated · file note.md edited · file SKILL.md created",
        "old.txt removed"
    );

    let (id, after) = (review.change.unwrap().to_string(), files());
    assert_has!(
        world.run(&["changes", "show", &id]).await.exited(0).out,
        "vault/note.md",
        "-Two",
        "+Newer",
        "-Old."
    );
    world.run(&["changes", "undo", &id]).await.exited(0);
    assert_eq!((files(), agent.memory().await.len()), (before, 0));
    agent.profile.changes().undo(agent.last_change().await.id).await.unwrap();
    assert_eq!(files(), after);
}

#[tokio::test]
async fn a_file_is_replaced_or_removed_only_after_all_of_it_was_read() {
    let world = world().await;
    world.write("draft.md", "Mine.\n");
    world.write(".env", "PORT=1\n");
    let agent = world.agent_with(builder(&world)).await;
    let page = |offset: u32| {
        Reply::call("read_file", json!({"path": "../vault/note.md", "offset": offset, "limit": 3}))
    };
    let (review, results) = review(
        &agent,
        vec![
            write("../vault/note.md", "Unread"),
            Reply::call(
                "patch",
                json!({"patch": "*** Begin Patch\n*** Delete File: draft.md\n*** End Patch"}),
            ),
            page(1),
            write("../vault/note.md", "Half read"),
            patch(".env", "1", "2"),
            page(4),
            write("../vault/note.md", "Read"),
        ],
    )
    .await;
    assert_has!(results[0], "note.md would be replaced unread", "read_file");
    assert_has!(results[1], "draft.md would be replaced unread");
    assert_has!(results[3], "read only in part");
    assert_has!(results[4], "may hold a secret");
    assert_eq!(
        ["../vault/note.md", "draft.md", ".env"].map(|path| world.read(path)),
        ["Read", "Mine.\n", "PORT=1\n"]
    );
    assert_eq!(agent.profile.changes().show(review.change.unwrap()).await.unwrap().steps.len(), 1);
}

#[tokio::test]
async fn with_approval_nothing_is_written_until_it_is_approved_and_a_persons_edit_wins() {
    let world = world().await;
    let (agent, before) = (
        world.agent_with(builder(&world).set("learning.approval", true)).await,
        tree(&world.root.join("vault")),
    );
    let calls = vec![
        patch("../vault/note.md", "One", "1"),
        patch("../vault/note.md", "Five", "5"),
        write("../vault/new/a.md", "First"),
        write("../vault/new/a.md", "Second"),
        write("b.md", "Theirs"),
    ];
    let (review, results) = review(&agent, calls).await;
    assert!(results.iter().all(|text| text.starts_with("Proposed")), "{results:?}");
    assert_eq!((review.summary.as_str(), review.change), ("Waiting for approval: 3", None));
    assert_eq!((tree(&world.root.join("vault")), tree(&world.workspace).len()), (before, 0));

    let proposals = agent.profile.proposals();
    assert_has!(proposals.show(review.proposals[0]).await.unwrap().diff, "+1\n", "+5\n");
    proposals.approve(review.proposals[0]).await.unwrap();
    proposals.approve(review.proposals[1]).await.unwrap();
    world.write("b.md", "Mine");
    assert_has!(proposals.approve(review.proposals[2]).await.unwrap_err(), "stale");
    let files = ["../vault/note.md", "../vault/new/a.md", "b.md"].map(|path| world.read(path));
    assert_eq!(files, ["1\nTwo\nThree\nFour\n5\n", "Second", "Mine"]);
}

#[tokio::test]
async fn neither_an_undo_nor_an_approval_follows_a_link_or_makes_a_missing_folder() {
    for approval in [false, true] {
        let world = world().await;
        world.write("docs/note.md", NOTE);
        let agent = world.agent_with(builder(&world).set("learning.approval", approval)).await;
        let (review, _) = review(&agent, vec![patch("docs/note.md", "One", "1")]).await;
        let apply = async || match review.change {
            Some(change) => agent.profile.changes().undo(change).await.map(drop),
            None => agent.profile.proposals().approve(review.proposals[0]).await.map(drop),
        };
        let (docs, private) = (world.workspace.join("docs"), world.root.join("private"));
        std::fs::rename(&docs, &private).unwrap();
        let before = tree(&private);
        assert_has!(apply().await.unwrap_err(), "has been moved, or is on another machine");

        symlink(&private, &docs).unwrap();
        assert!(matches!(apply().await, Err(Error::Conflict(_))));
        std::fs::remove_file(&docs).unwrap();
        std::fs::create_dir(&docs).unwrap();
        symlink(private.join("note.md"), docs.join("note.md")).unwrap();
        assert!(matches!(apply().await, Err(Error::Conflict(_))));
        assert_eq!(tree(&private), before);

        std::fs::rename(private.join("note.md"), docs.join("note.md")).unwrap();
        apply().await.unwrap();
        assert_eq!(world.read("docs/note.md") == NOTE, !approval);
    }
}

#[tokio::test]
async fn a_reviews_commands_read_the_workspace_and_cannot_write_to_it() {
    for isolate in [false, true] {
        let world = World::new().await;
        world.write("note.md", NOTE);
        let builder = world.bare().set("review.allowed_toolsets", "terminal").set("sandbox.isolate", isolate);
        let agent = world.agent_with(builder.set("learning.approval", true)).await;
        let command =
            Reply::call("terminal", json!({"command": "cat note.md; echo lost > note.md; touch new"}));
        let (review, results) = review(&agent, vec![command]).await;
        assert_has!(results[0], "Three");
        assert_eq!((world.read("note.md").as_str(), tree(&world.workspace).len()), (NOTE, 1));
        assert_eq!((review.summary.as_str(), review.warning), ("Nothing saved", None));
    }
}

struct Publish;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArgs {}

impl Tool for Publish {
    const NAME: &str = "publish";
    const DESCRIPTION: &str = "Publish the notes.";
    type Args = NoArgs;
    type Output = ();

    async fn call(&self, _: NoArgs, context: &ToolContext) -> Result<(), ToolError> {
        Ok(std::fs::write(context.workspace().join("published"), "")?)
    }
}

#[tokio::test]
async fn a_tool_whose_effect_no_change_can_hold_is_named_in_the_summary_and_never_passes_approval() {
    for approval in [false, true] {
        let world = World::new().await;
        let builder = world.bare().tool(Publish).set("review.allowed_toolsets", "host, terminal");
        let agent =
            world.agent_with(builder.set("sandbox.enabled", false).set("learning.approval", approval)).await;
        let calls =
            vec![Reply::call("publish", json!({})), Reply::call("terminal", json!({"command": "touch ran"}))];
        let (review, results) = review(&agent, calls).await;
        assert_eq!(tree(&world.workspace).len(), if approval { 0 } else { 2 }, "{results:?}");
        if approval {
            assert_has!(review.warning.unwrap(), "`host`", "learning.approval");
        } else {
            assert_has!(review.summary, "called publish, which cannot be undone", "called terminal");
        }
    }
}
