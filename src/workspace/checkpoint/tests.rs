//! Tests the calls that only goals use. `tests/checkpoints/` tests the rest through the public API.

use super::*;
use crate::goal::FileChangeKind::{Added, Modified};

#[tokio::test]
async fn a_goal_can_list_read_compare_and_copy_checkpoints() {
    let folder = tempfile::tempdir().unwrap();
    let (root, copy) = (folder.path().join("work"), folder.path().join("copy"));
    let write = |path: &str, text: &str| std::fs::write(root.join(path), text).unwrap();
    std::fs::create_dir(&root).unwrap();
    let mut settings = Settings::default();
    settings.checkpoints.dir = folder.path().join("store");
    let workspace = Workspace::open(&root, folder.path().join("home").into()).unwrap();
    let checkpoints =
        Checkpoints::new(Arc::default(), "p", "s".into(), workspace, settings.into(), Clock::default());

    [(".gitignore", ".env\n"), (".env", "KEY=1"), ("a", "old\n")]
        .into_iter()
        .for_each(|(path, text)| write(path, text));
    let before = checkpoints.take(Options::default()).await.unwrap().id;
    [(".gitignore", "hidden\n"), (".env", "KEY=2"), ("hidden", "x\n"), ("a_probe_1", "")]
        .into_iter()
        .for_each(|(path, text)| write(path, text));
    write("a", &"new\n".repeat(2000));
    let frozen = Options { rules_of: Some(before), without: Some("_probe_"), is_precious: false };
    let after = checkpoints.take(frozen).await.unwrap().id;

    assert_eq!(checkpoints.paths(after).await.unwrap(), [".gitignore", "a", "hidden"]);
    let changes = checkpoints.changes(before, after).await.unwrap();
    let changes = Vec::from_iter(changes.iter().map(|file| (file.path.as_str(), file.change)));
    assert_eq!(changes, [(".gitignore", Modified), ("a", Modified), ("hidden", Added)]);
    for (id, path, expected) in
        [(before, "a", Some(b"old\n".to_vec())), (after, "a", None), (before, ".env", None)]
    {
        assert_eq!(checkpoints.read_file(id, path.to_owned(), 100).await.unwrap(), expected);
    }
    let patch = checkpoints
        .diff(before, after, ["a", ".env", "hidden"].map(String::from).into(), 1000)
        .await
        .unwrap();
    assert!(patch.text.starts_with("diff --git a/a b/a\n") && patch.text.ends_with("+x\n"), "{}", patch.text);
    assert!(patch.text.len() <= 1000 && !patch.text.contains("KEY"));
    assert_eq!(patch.left_out, ["a"]);

    checkpoints.copy_to(before, copy.clone()).await.unwrap();
    assert_eq!(std::fs::read_to_string(copy.join("a")).unwrap(), "old\n");
    assert!(!copy.join(".env").exists());
}
