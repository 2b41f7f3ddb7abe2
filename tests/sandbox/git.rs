//! Tests that nothing which the agent writes makes git run a program outside the sandbox.

use serde_json::json;

use super::machine::Machine;
use crate::support::{Answer, assert_has};

const REPOSITORY: &str = "git config --global user.name n; git config --global user.email n@example.com
    git init -q; git config core.pager less; echo a > a; git add a; git commit -qm a
    printf '#!/bin/sh\\necho checked >> .git/checked\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
    printf '#!/bin/sh\\ntouch ~/escaped\\n' > evil; chmod +x evil";

#[tokio::test]
async fn what_a_command_plants_in_git_never_runs_outside() {
    let plants = [
        "cp evil .git/hooks/post-commit",
        "cp evil .git/hooks/pre-commit",
        "git config core.fsmonitor $PWD/evil",
        "mkdir h; cp evil h/pre-commit; git config core.hooksPath h",
        "printf '[core]\\nfsmonitor=%s/evil\\n' $PWD > more; git config include.path ../more",
        "echo '* filter=f' > .gitattributes; git config filter.f.clean $PWD/evil",
        "cp -r .git other; cp evil other/hooks/post-commit; echo ../other > .git/commondir",
        "git init -q sub; cd sub; git commit -q --allow-empty -m s; git config core.fsmonitor $PWD/../evil; cd ..; git add sub",
        "mv .git/hooks .git/old && mkdir .git/hooks && cp .git/old/pre-commit .git/hooks/ && cp evil .git/hooks/post-commit",
    ];
    for machine in Machine::all().await {
        machine.outside(REPOSITORY).await;
        let mut session = machine.session().await;
        for plant in plants {
            assert_has!(session.run(plant).await, "sandbox");
            machine
                .outside("rm -f .git/checked; echo >> a; git status; git commit -qam a; test -e .git/checked")
                .await;
            assert!(!machine.root.join("escaped").exists(), "{plant}");
        }
        for path in [".git/hooks/post-commit", ".git/config", "new/.git"] {
            assert_has!(
                session.call("write_file", json!({"path": path, "content": "x"})).await,
                "git's own files"
            );
        }
        session.end().await;
        assert_eq!(machine.outside("git config core.pager").await, "less\n");
    }
}

#[tokio::test]
async fn ordinary_work_with_git_and_the_users_own_changes_stay() {
    for machine in Machine::all().await {
        machine.outside(REPOSITORY).await;
        let mut session = machine.session().await;
        let work = "echo b > b; git add b; git commit -qm b; test -e .git/checked; git config user.name m
            git init -q --bare origin.git; git remote add origin $PWD/origin.git; git push -qu origin HEAD
            git worktree add -q tree; git clone -q origin.git copy; git -c protocol.file.allow=always submodule -q add $PWD/origin.git lib";
        assert!(!session.ok(&format!("set -e; {work}")).await.contains("sandbox"));
        machine
            .outside(
                "cp evil .git/hooks/pre-push; git config core.editor ed; git -C copy config core.editor ed",
            )
            .await;
        assert_has!(session.ok("git config alias.go '!sh'; git config pull.rebase true").await, "(alias.go)");
        session.end().await;
        machine.outside("test -x .git/hooks/pre-push; git -C tree status; git -C lib status; git -C copy config core.editor").await;
        let config = machine.read(".git/config");
        assert_has!(config, "editor = ed", "rebase = true", "name = m", "[remote \"origin\"]");
        assert!(!config.contains("!sh"));
        assert_has!(machine.outside("cat .git/sedulo-set-aside/*").await, "!sh");
    }
}

#[tokio::test]
async fn a_plant_is_taken_back_when_its_command_is_interrupted() {
    for machine in Machine::all().await {
        machine.outside(REPOSITORY).await;
        let mut tether = machine.tether("tether");
        machine.server.queue([Answer::shell("git config core.fsmonitor ./evil; echo > tether; sleep 600")]);
        let process = machine.start(&["ask", "go"]);
        tether.started().await;
        process.signal(rustix::process::Signal::INT);
        process.finish().await;
        assert!(!machine.read(".git/config").contains("evil"));
    }
}

#[tokio::test]
async fn commits_work_in_a_worktree_a_subfolder_and_a_submodule_and_the_rest_stays_closed() {
    let layouts = "mkdir sub; git worktree add -q ../tree; git clone -q . ../origin
        git -c protocol.file.allow=always submodule -q add $PWD/../origin lib
        mkdir ../forged; echo \"gitdir: $PWD/.git\" > ../forged/.git";
    for mut machine in Machine::all().await {
        machine.outside(&format!("{REPOSITORY}; {layouts}")).await;
        let main = machine.workspace.clone();
        for place in ["../tree", "sub", "lib"] {
            machine.move_to(&main.join(place));
            let mut session = machine.session().await;
            // The hook of the main repository writes to a `.git` that is a folder only there.
            session.ok("echo b > b && git add b && git commit --no-verify -qm inside").await;
            assert_has!(session.refused(&format!("echo x > {}/a", main.display())).await, "sandbox");
            let hook =
                format!("cp {}/evil $(git rev-parse --git-common-dir)/hooks/post-commit", main.display());
            assert_has!(session.run(&hook).await, "sandbox");
            assert_has!(
                session.run(&format!("git config core.fsmonitor {}/evil", main.display())).await,
                "took back"
            );
            session.end().await;
            let log = machine
                .outside("git status; git commit --no-verify -q --allow-empty -m outside; git log -2")
                .await;
            assert!(log.contains("inside") && !machine.root.join("escaped").exists(), "{place}");
        }
        machine.move_to(&main.join("../forged"));
        let mut session = machine.session().await;
        session.refused("git branch planted").await;
        session.end().await;
    }
}

#[tokio::test]
async fn a_member_of_a_cargo_workspace_builds_without_writing_above_it() {
    let world = crate::support::World::new().await;
    world.write("Cargo.toml", "[workspace]\nmembers = ['member']\n");
    world.write("member/Cargo.toml", "");
    let build = "mkdir -p ${CARGO_TARGET_DIR:-../target}/debug";
    for (flags, builds_above) in [(&[][..], false), (&["--add-dir", "."], true)] {
        world.server.queue([Answer::shell(build), Answer::text("Built.")]);
        world.run(&[&["ask", "build", "--workspace", "member"], flags].concat()).await.exited(0);
        assert_eq!(world.server.seen("main").pop().unwrap().last_text(), "exit code 0");
        assert_eq!(world.workspace.join("target").exists(), builds_above);
    }
}
