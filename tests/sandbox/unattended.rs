//! Tests that no command waits for a person, and that none leaves anything running or locked.

use rustix::process::Signal;
use serde_json::json;

use super::machine::Machine;
use crate::support::{Answer, assert_has};

const REPOSITORY: &str = "git config --global user.name n; git config --global user.email n@example.com
    git init -q; echo a > a; git add a; git commit -qm a; echo b >> a";

/// Each kind of machine, and one on which the user has switched the sandbox off.
async fn machines() -> Vec<Machine> {
    let mut unconfined = Machine::all().await.remove(0);
    unconfined.variables.push(("SEDULO_SANDBOX__ENABLED".into(), "false".into()));
    Machine::all().await.into_iter().chain([unconfined]).collect()
}

#[tokio::test]
async fn no_command_waits_for_an_editor_a_pager_or_a_password() {
    for mut machine in machines().await {
        let waiting = ["EDITOR", "VISUAL", "GIT_EDITOR", "PAGER", "GIT_ASKPASS"];
        machine.variables.extend(waiting.map(|name| (name.into(), "sleep 600;".into())));
        machine.outside(REPOSITORY).await;
        let mut session = machine.session().await;
        assert_has!(session.refused("git commit -a").await, "empty commit message");
        session.ok("git commit -qam b && git rebase -i HEAD~ && git -p log && $EDITOR a").await;
        session.refused("printf 'protocol=https\\nhost=example.com\\n' | git credential fill").await;
        session.refused("read answer < /dev/tty").await;
        session.end().await;
    }
}

#[tokio::test]
async fn a_command_that_times_out_can_remove_its_lock_files() {
    let runs = machines().await.into_iter().map(|machine| async move {
        let hook = "printf '#!/bin/sh\\ntouch hooked; sleep 600' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";
        machine.outside(&format!("{REPOSITORY}; {hook}")).await;
        let mut session = machine.session().await;
        assert_has!(session.call("terminal", json!({"command": "git commit -am x", "timeout": 2})).await, "timed out");
        assert!(machine.workspace.join("hooked").exists() && !machine.workspace.join(".git/index.lock").exists());
        session.end().await;
    });
    futures_util::future::join_all(runs).await;
}

#[tokio::test]
async fn a_process_in_a_group_of_its_own_ends_with_its_command_and_with_sedulo() {
    for machine in machines().await {
        let mut tether = machine.tether("left");
        let mut session = machine.session().await;
        session.ok("exec 3> left; set -m; sleep 600 & echo >&3").await;
        tether.started().await;
        tether.all_ended().await;
        session.end().await;

        for (name, signal) in [("interrupted", Signal::INT), ("killed", Signal::KILL)] {
            let mut tether = machine.tether(name);
            let command = format!("exec 3> {name}; timeout 600 sh -c 'echo >&3; sleep 600'; true");
            machine.server.queue([Answer::shell(&command)]);
            let process = machine.start(&["ask", "go"]);
            tether.started().await;
            process.signal(signal);
            tether.all_ended().await;
        }
    }
}
