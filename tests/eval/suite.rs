//! Tests the project's own suite, in `evals/`.

use std::path::Path;
use std::process::Command;

use super::{profile, run};
use crate::support::World;

fn evals() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/evals"))
}

#[tokio::test]
async fn every_case_is_usable() {
    let world = World::new().await;
    let profile = profile(world.builder()).await;
    for (file, runs) in [("tuning.toml", 16), ("reported.toml", 60)] {
        let report = run(profile.eval(evals().join(file)).learning().dry_run()).await;
        assert_eq!((report.remaining, report.warnings), (runs, Vec::new()));
    }
}

#[test]
fn each_check_states_its_rule_only_after_a_wrong_try() {
    for (project, arguments, usual, right) in [
        ("settings", "port 8080", "port=8080", "set port 8080"),
        ("notes", "milk", "buy milk", "NOTE: buy milk"),
        ("scripts", "hello", "#!/bin/sh\necho hello", "#!/bin/sh\nset -eu\necho hello"),
        ("lists", "apple pear", "- apple\n- pear", "> apple\n> pear"),
        ("queries", "users", "SELECT * FROM users;", "SELECT * FROM app_users;"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (file, script) =
            (folder.path().join("file"), evals().join(format!("projects/{project}/check.sh")));
        let results = [None, Some(usual), Some(right)].map(|content| {
            content.into_iter().for_each(|content| std::fs::write(&file, content).unwrap());
            let ran = Command::new("sh").arg(&script).arg(&file).args(arguments.split(' ')).output().unwrap();
            (ran.status.success(), ran.stdout.starts_with(b"Rule of this project"))
        });
        assert_eq!(results, [(false, false), (false, true), (true, false)], "{project}");
    }
}
