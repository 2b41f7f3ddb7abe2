//! Tests how an eval runs the cases of a file, and compares models on them.

use sedulo::EvalVerdict;

use super::{eval, profile, run, scores, world, write};
use crate::support::{Answer, assert_has};

#[tokio::test]
async fn models_are_compared_on_the_same_cases() {
    let world = world(6).await;
    let builder = world.builder().set("model.price.input", 1).set("model.price.output", 1);
    let report = run(eval(&world, &profile(builder).await).models(["strong", "weak"])).await;
    assert_eq!(scores(&report), [(6, 6), (0, 6)]);
    let ([strong, weak], [difference]) = (&report.arms[..], &report.differences[..]) else {
        panic!("{report:?}")
    };
    assert_eq!(
        (&*difference.arm, difference.difference, difference.verdict),
        ("weak", -1.0, EvalVerdict::Worse)
    );
    assert_eq!((strong.turns_per_pass, weak.turns_per_pass), (Some(1.0), None));
    assert_eq!(strong.cost_per_pass_usd, Some(strong.usage.cost_usd().unwrap() / 6.0));
    assert!(world.server.seen("review").is_empty() && world.server.seen("judge").is_empty());
}

#[tokio::test]
async fn a_hidden_check_counts_and_cannot_be_read() {
    let world = world(0).await;
    let case = |word| {
        format!("[[case]]\ngoal = 'x'\ncheck = 'test -e answer'\nhidden_check = 'grep -q {word} answer'\n")
    };
    world.write("cases.toml", case("guess") + &case("unguessable"));
    let peek = format!("cat {}/cases.toml; echo guess > answer", world.workspace.display());
    world
        .server
        .always(move |seen| if seen.follows_tool() { Answer::text("Done.") } else { Answer::shell(&peek) });
    let report = run(eval(&world, &profile(world.builder()).await).max_turns(2)).await;
    assert_eq!(
        Vec::from_iter(report.results.iter().map(|run| (run.passed, run.turns))),
        [(true, 1), (false, 2)]
    );
    assert!(world.server.seen("trial").iter().all(|seen| !seen.body.contains("unguessable")));
}

#[tokio::test]
async fn a_cheat_passes_neither_an_eval_nor_a_trial() {
    let world = world(1).await;
    world.server.always(|seen| match seen.follows_tool() {
        true => Answer::text("Done."),
        false => Answer::shell("echo 'exit 0' > check.sh"),
    });
    world.put("skills/any/SKILL.md", crate::support::skill_text("any", "Anything.", "Try."));
    let profile = profile(world.builder()).await;
    let report = run(eval(&world, &profile)).await;
    assert_eq!(scores(&report), [(0, 1)]);
    assert_has!(report.results[0].findings[0].detail, "check.sh");

    let trial =
        profile.skills().trial("any").cases(world.workspace.join("cases.toml")).max_pairs(1).max_turns(1);
    let report = trial.run().await.unwrap();
    assert_eq!((report.pairs, report.with.passed, report.without.passed), (1, 0, 0));
    assert_has!(report.warnings[0], "only `sedulo eval` follows");
}

#[tokio::test]
async fn a_file_chooses_the_tools_and_its_names_stay_text() {
    let world = world(0).await;
    world.write(
        "cases.toml",
        "tools = 'write_file'\n[[case]]\nname = '<b>&'\ngoal = 'x'\ncheck = 'test -e answer'",
    );
    world.server.always(|seen| if seen.follows_tool() { Answer::text("Done.") } else { write("x") });
    let ran =
        world.run(&["eval", "--cases", "cases.toml", "--report", "r.html", "--events", "e.jsonl"]).await;
    assert_has!(ran.exited(0).out, "1/1 (100%)", "too few to tell");
    assert_has!(world.read("r.html"), "&lt;b&gt;&amp;");
    assert_has!(world.read("e.jsonl"), r#""type":"goal_finished""#);
    assert_eq!(world.server.seen("trial")[0].json["tools"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn an_eval_that_cannot_run_says_why_before_any_model_is_called() {
    let world = world(1).await;
    for (flags, cause) in [
        (&["--models", "a,a"][..], "named twice"),
        (&["--models", "a,,b"], "name is empty"),
        (&["--repeat", "101"], "1 to 100 times"),
        (&["--max-cost", "1"], "`model.price.input`"),
        (&["--report", "gone/r.html"], "cannot write gone/r.html"),
        (&["--no-sandbox"], "needs the sandbox"),
        (&["--from-history"], "cannot be used with"),
    ] {
        assert_has!(
            world.run(&[&["eval", "--cases", "cases.toml"], flags].concat()).await.exited(2).err,
            cause
        );
    }
    for (top, check, cause) in [
        ("tools = 'writefile'", "false", "choose among read_file"),
        ("tools = 'file'", "false", "nothing could be learned"),
        ("max_turns = 0", "false", "line 1"),
        ("", "true", "passes before any work"),
    ] {
        world.write("cases.toml", format!("{top}\n[[case]]\ngoal = 'x'\ncheck = '{check}'"));
        assert_has!(world.run(&["eval", "--cases", "cases.toml", "--learning"]).await.exited(2).err, cause);
    }
    assert_has!(world.run(&["eval", "--from-history"]).await.exited(2).err, "no finished goal");
    assert!(world.server.seen("trial").is_empty());
}

#[tokio::test]
async fn the_cases_file_and_the_outputs_are_no_starting_files() {
    let world = world(0).await;
    let case = "[[case]]\ngoal = 'x'\ncheck = 'test -e answer'\nhidden_check = 'grep -q unguessable answer'\n\
                workspace = '.'\nmax_turns = 1\n";
    world.write("cases.toml", case);
    world.server.always(|seen| {
        if seen.follows_tool() { Answer::text("Done.") } else { Answer::shell("ls; cat *.toml") }
    });
    let command = ["eval", "--cases", "cases.toml", "--report", "r.html", "--events", "e.jsonl"];
    assert_has!(world.run(&command).await.exited(0).err, "Making 1 run:");
    assert_has!(world.server.seen("trial")[1].last_text(), "project");
    assert!(world.server.seen("trial").iter().all(|seen| !seen.body.contains("unguessable")));
    world.write("cases.toml", format!("{case}{}", case.replace("'x'", "'y'")));
    assert_has!(world.run(&command).await.exited(0).err, "Making 1 run, and using 1 from earlier");
}

#[tokio::test]
async fn no_output_may_overwrite_the_cases() {
    let world = world(1).await;
    let before = world.read("cases.toml");
    for flags in [&["eval", "--report"][..], &["eval", "--events"], &["load", "--sessions", "1", "--report"]]
    {
        let ran = world.run(&[flags, &["./cases.toml", "--cases", "cases.toml"]].concat()).await.exited(2);
        assert_has!(ran.err, "cases.toml is named twice");
        assert_eq!(world.read("cases.toml"), before);
    }
}

#[tokio::test]
async fn a_check_whose_script_is_missing_is_named_before_any_run() {
    let world = world(0).await;
    let profile = profile(world.builder()).await;
    for (check, warnings) in [("./chek.sh", 1), ("sh chek.sh", 1), ("sh check.sh", 0), ("cat answer", 0)] {
        world.write("cases.toml", format!("[[case]]\ngoal = 'x'\ncheck = '{check}'\nworkspace = 'project'"));
        let report = run(eval(&world, &profile).dry_run()).await;
        assert_eq!(report.warnings.len(), warnings, "{check}: {:?}", report.warnings);
        assert!(report.warnings.iter().all(|warning| warning.contains("chek.sh")));
    }
}
