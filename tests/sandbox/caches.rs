//! Tests that commands can use the user's caches and add to them, and never change them.

use super::machine::Machine;
use crate::support::{Answer, assert_has, tree};

const CACHE: &str = "cd ${XDG_CACHE_HOME:-~/.cache}";

#[tokio::test]
async fn downloads_last_into_the_next_session_and_the_users_files_never_change() {
    for machine in Machine::all().await {
        machine.write("../.cache/tool/kept", "original");
        machine.write("../.cache/other/deep/kept", "original");
        machine.write("../.cargo/registry/src/index/lib-1.0/lib.rs", "original");
        let mut session = machine.session().await;
        let before = (tree(&machine.root.join(".cache")), tree(&machine.root.join(".cargo/registry")));
        assert_has!(
            session.ok(&format!("{CACHE}; cat tool/kept; echo downloaded > tool/new")).await,
            "original"
        );
        session.run("echo changed > ~/.cargo/registry/src/index/lib-1.0/lib.rs; rm -r ~/.cache/other").await;
        session.run(&format!("{CACHE}; echo changed > tool/kept; rm -r other; mkdir ~/.cache/other")).await;
        session.end().await;
        assert!(before == (tree(&machine.root.join(".cache")), tree(&machine.root.join(".cargo/registry"))));

        let mut session = machine.session().await;
        let read = format!(
            "{CACHE}; cat tool/new tool/kept other/deep/kept ~/.cargo/registry/src/index/lib-1.0/lib.rs"
        );
        assert_eq!(session.ok(&read).await, "exit code 0\ndownloaded\noriginaloriginaloriginal");
        session.end().await;
    }
}

#[tokio::test]
async fn a_check_does_not_see_a_change_to_a_cached_file() {
    for machine in Machine::all().await {
        machine.write("../.cache/tool/lib", "broken");
        let edit = format!("{CACHE}; echo fixed > tool/lib");
        machine.server.queue([Answer::shell(&edit), Answer::text("Fixed.")]);
        let check = format!("{CACHE}; grep fixed tool/lib");
        let goal =
            machine.start(&["goal", "x", "--no-judge", "--max-turns", "1", "--check", &check, "--json"]);
        assert_eq!(goal.finish().await.only("goal_finished")["status"], "out_of_budget");
    }
}

#[tokio::test]
async fn other_build_tools_keep_their_downloads_whether_or_not_the_user_has_their_folder() {
    let gradle = "${GRADLE_USER_HOME:-~/.gradle}";
    for machine in Machine::all().await {
        machine.write("../.gradle/caches/kept.jar", "original");
        let mut session = machine.session().await;
        let before = tree(&machine.root.join(".gradle"));
        session
            .ok(&format!(
                "cd {gradle}; mkdir -p wrapper/dists; echo a | tee caches/new.jar wrapper/dists/zip"
            ))
            .await;
        session.ok("echo b > $PUB_CACHE/package").await;
        if machine.has_namespaces {
            session.ok("mkdir -p ~/.m2/repository && echo c > ~/.m2/repository/jar").await;
            assert!(!machine.root.join(".m2/repository").exists());
        }
        session.end().await;
        assert!(before == tree(&machine.root.join(".gradle")) && !machine.root.join(".pub-cache").exists());

        let mut session = machine.session().await;
        let read =
            format!("cd {gradle}; cat caches/new.jar wrapper/dists/zip $PUB_CACHE/package caches/kept.jar");
        assert_eq!(session.ok(&read).await, "exit code 0\na\na\nb\noriginal");
        session.end().await;
    }
}
