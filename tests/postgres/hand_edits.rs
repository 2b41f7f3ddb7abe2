//! Tests what becomes of the edits that a person makes to a node's copy of memory and skills.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::server::served::{P, until_true};
use crate::support::postgres::Database;
use crate::support::{World, assert_has, skill_text, tree};

const BODY: &str = "First.\n\nSecond.\n\nThird.\n\nFourth.";
const MEMORY: &str = "profiles/default/memories/MEMORY.md";

/// Two machines that share a database. Both have a copy of the skill `tool` and of one fact.
struct Pair {
    one: World,
    two: World,
    _database: Database,
}

impl Pair {
    async fn new() -> Self {
        let database = Database::with_schema();
        let (one, two) = tokio::join!(World::on(Some(database.url())), World::on(Some(database.url())));
        one.write("tool/SKILL.md", skill_text("tool", "Greets.", BODY));
        one.write("tool/notes/a.md", "a");
        one.run(&["skills", "install", "tool"]).await.exited(0);
        one.run(&["memory", "add", "--target", "memory", "Likes tea."]).await.exited(0);
        two.use_profile().await;
        Self { one, two, _database: database }
    }
}

impl World {
    /// Runs a command that uses the profile, and gives its warnings.
    async fn use_profile(&self) -> String {
        self.run(&["skills", "list"]).await.exited(0).err
    }

    fn cached(&self, path: &str) -> PathBuf {
        self.files().join(path)
    }

    fn cached_text(&self, path: &str) -> String {
        std::fs::read_to_string(self.cached(path)).unwrap()
    }

    fn save_cached(&self, path: &str, content: &str) {
        self.write(self.cached(path).to_str().unwrap(), content);
    }

    fn edit_cached(&self, path: &str, from: &str, to: &str) {
        assert_has!(self.cached_text(path), from);
        self.save_cached(path, &self.cached_text(path).replace(from, to));
    }

    /// Gives the one folder of edits that were set aside.
    fn set_aside(&self) -> PathBuf {
        let [folder] = &Vec::from_iter(self.cached("set-aside").read_dir().unwrap())[..] else { panic!() };
        folder.as_ref().unwrap().path()
    }

    fn changes_by_hand(&self) -> String {
        self.sql("SELECT count(*) FROM steps WHERE summary LIKE 'Edited by hand%'")
    }
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_edit_at_the_listed_path_reaches_every_node_and_can_be_undone() {
    let Pair { one, two, _database } = Pair::new().await;
    let listed = one.run(&["skills", "list", "--json"]).await.exited(0).json();
    let file = Path::new(listed[0]["path"].as_str().unwrap()).join("SKILL.md");
    std::fs::write(&file, skill_text("tool", "Greets warmly.", BODY)).unwrap();
    // The edit is entered for the default profile, whichever profile comes upon it.
    let other = one.run(&["--profile", "ann", "skills", "list"]).await.exited(0);
    assert_eq!((other.err.as_str(), read(&file).contains("warmly")), ("", true));
    assert_has!(two.run(&["skills", "list"]).await.exited(0).out, "Greets warmly.");

    let change = two.run(&["changes", "list", "--json"]).await.exited(0).json()[0].clone();
    assert_eq!((&change["actor"], &change["paths"]), (&json!("user"), &json!(["skills/tool/SKILL.md"])));
    two.run(&["changes", "undo", change["id"].as_str().unwrap()]).await.exited(0);
    assert_eq!(one.use_profile().await, "");
    assert_eq!(read(&file), skill_text("tool", "Greets.", BODY));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn new_deleted_and_linked_files_modes_and_memory_are_shared_but_no_scratch_file() {
    let Pair { one, two, _database } = Pair::new().await;
    one.edit_cached(MEMORY, "tea", "coffee");
    one.save_cached("profiles/default/AGENT.md", "Be brief.");
    one.save_cached("profiles/default/learned/new/SKILL.md", &skill_text("new", "Is new.", "Go."));
    std::fs::remove_dir_all(one.cached("skills/tool/notes")).unwrap();
    std::fs::set_permissions(one.cached("skills/tool/SKILL.md"), PermissionsExt::from_mode(0o750)).unwrap();
    std::os::unix::fs::symlink("SKILL.md", one.cached("skills/tool/link")).unwrap();
    let edited = ["skills", "profiles"].map(|folder| tree(&one.cached(folder)));
    let swap = "profiles/default/learned/new/.SKILL.md.swp";
    one.save_cached(swap, "unsaved");
    assert_eq!(one.use_profile().await + &two.use_profile().await, "");
    assert_eq!(["skills", "profiles"].map(|folder| tree(&two.cached(folder))), edited);
    assert_eq!(one.cached_text(swap), "unsaved");

    // A change that moves the whole folder takes the scratch file along.
    one.run(&["skills", "archive", "new"]).await.exited(0);
    assert!(!one.cached(swap).exists());
    assert!(tree(&one.cached("profiles/default/archive")).values().any(|(_, bytes)| bytes == b"unsaved"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_edit_to_a_copy_that_is_out_of_date_is_merged() {
    let Pair { one, two, _database } = Pair::new().await;
    two.edit_cached("skills/tool/SKILL.md", "Fourth.", "Last.");
    two.run(&["memory", "add", "--target", "memory", "Has a cat."]).await.exited(0);
    one.edit_cached("skills/tool/SKILL.md", "First.", "Begin.");
    one.edit_cached(MEMORY, "tea", "coffee");
    assert_eq!(one.use_profile().await + &two.use_profile().await, "");
    for node in [&one, &two] {
        assert_has!(node.cached_text("skills/tool/SKILL.md"), "Begin.", "Last.");
        assert_has!(node.cached_text(MEMORY), "Likes coffee.", "Has a cat.");
        assert!(!node.cached_text(MEMORY).contains("tea"));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_edit_that_conflicts_is_set_aside_and_every_command_says_so_until_it_is_cleared() {
    let Pair { one, two, _database } = Pair::new().await;
    two.edit_cached("skills/tool/SKILL.md", "First.", "Theirs.");
    std::fs::remove_dir_all(two.cached("skills/tool/notes")).unwrap();
    two.use_profile().await;
    one.edit_cached("skills/tool/SKILL.md", "First.", "Mine.");
    one.save_cached("skills/tool/notes/b.md", "b");
    one.save_cached("skills/tool/c.md", "c");
    let warning = one.use_profile().await;
    let folder = one.set_aside();
    assert_has!(
        warning,
        "skills/tool/SKILL.md",
        "another node has changed it",
        "1 more",
        folder.to_str().unwrap()
    );
    assert_has!(read(&folder.join("skills/tool/SKILL.md")), "Mine.");
    assert_eq!(read(&folder.join("skills/tool/notes/b.md")), "b");
    two.use_profile().await;
    assert_eq!(tree(&one.cached("skills")), tree(&two.cached("skills")));
    assert_has!(
        two.cached_text("skills/tool/SKILL.md") + &two.cached_text("skills/tool/c.md"),
        "Theirs.",
        "\nc"
    );

    assert_has!(one.run(&["sessions", "list"]).await.exited(0).err, &warning);
    std::fs::remove_dir_all(folder).unwrap();
    assert_eq!(one.use_profile().await, "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_deleted_skill_that_another_node_has_changed_comes_back_whole() {
    let Pair { one, two, _database } = Pair::new().await;
    two.edit_cached("skills/tool/SKILL.md", "First.", "Theirs.");
    two.use_profile().await;
    std::fs::remove_dir_all(one.cached("skills/tool")).unwrap();
    assert_has!(one.use_profile().await, "skills/tool: it is back");
    assert_eq!(tree(&one.cached("skills")), tree(&two.cached("skills")));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_the_database_cannot_hold_is_set_aside_unread() {
    let Pair { one, _database, .. } = Pair::new().await;
    let before = ["skills", "profiles"].map(|folder| tree(&one.cached(folder)));
    let pipe = one.cached("skills/tool/SKILL.md");
    std::fs::remove_file(&pipe).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(pipe).status().unwrap().success());
    std::fs::File::create(one.cached("skills/tool/huge")).unwrap().set_len(1 << 30).unwrap();
    std::fs::write(one.cached("skills/tool").join(OsStr::from_bytes(b"\xff")), "x").unwrap();
    std::os::unix::fs::symlink("/dev/zero", one.cached("profiles/default/memories/USER.md")).unwrap();
    assert_has!(one.use_profile().await, "USER.md", "not UTF-8", "2 more");
    assert_eq!(["skills", "profiles"].map(|folder| tree(&one.cached(folder))), before);
    assert_eq!(one.changes_by_hand(), "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn clearing_the_cache_deletes_nothing_and_a_cache_without_a_record_loses_no_edit() {
    let Pair { one, two, _database } = Pair::new().await;
    let before = tree(&one.cached("skills"));
    for folder in [one.cached("skills"), one.home.join("cache")] {
        std::fs::remove_dir_all(folder).unwrap();
        assert_eq!(one.use_profile().await, "");
        assert_eq!(tree(&one.cached("skills")), before);
    }

    // Release 0.1.0 kept no baselines. The memory here is only out of date, and the skill has been edited.
    std::fs::remove_dir_all(one.cached("baselines")).unwrap();
    two.run(&["memory", "add", "--target", "memory", "Has a cat."]).await.exited(0);
    one.edit_cached("skills/tool/SKILL.md", "First.", "Mine.");
    assert_has!(one.use_profile().await, "skills/tool/SKILL.md");
    assert_has!(read(&one.set_aside().join("skills/tool/SKILL.md")), "Mine.");
    assert_has!(one.cached_text(MEMORY), "Has a cat.");
    assert_eq!(one.changes_by_hand(), "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_running_server_takes_an_edit_in_once_and_shares_its_home_with_commands() {
    let Pair { one, two, _database } = Pair::new().await;
    let (node, memory) = (one.serve(&[]).await, format!("{P}/memory"));
    node.items(&memory).await;
    one.edit_cached(MEMORY, "tea", "coffee");
    until_true(async || !node.items(&memory).await.is_empty() && one.changes_by_hand() == "1").await;

    one.edit_cached(MEMORY, "coffee", "water");
    one.run(&["memory", "add", "--target", "memory", "Has a cat."]).await.exited(0);
    one.edit_cached(MEMORY, "cat", "dog");
    node.post(&memory, json!({"target": "memory", "text": "Is tall."})).await.is(200);
    assert_eq!(two.use_profile().await, "");
    assert_has!(two.cached_text(MEMORY), "Likes water.", "Has a dog.", "Is tall.");
    assert_eq!(one.changes_by_hand(), "3");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_file_that_names_another_nodes_cache_is_no_edit_there_and_an_edit_to_it_is_not_lost() {
    let Pair { one, two, _database } = Pair::new().await;
    let fact = format!("See {}.", one.cached("profiles/default").display());
    two.run(&["memory", "add", "--target", "memory", &fact]).await.exited(0);
    assert_eq!(one.use_profile().await + &one.use_profile().await, "");
    one.edit_cached(MEMORY, "tea", "coffee");
    assert_has!(one.use_profile().await, "It is set aside");
    assert_has!(std::fs::read_to_string(one.set_aside().join(MEMORY)).unwrap(), "Likes coffee.");
}
