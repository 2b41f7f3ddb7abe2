//! Checks that are scripts, or that run the program under work.

use super::python::{CALC, DELETE, EXIT_ZERO, FIX, UNITTEST};
use super::{Case, Project};

/// A project whose checks use no runner.
static PLAIN: Project = Project {
    files: &[
        CALC,
        ("check.sh", "test \"$(python3 -c 'import calc; print(calc.add(2, 3))')\" = 5\n"),
        ("test_calc.py", "from calc import add\nassert add(2, 3) == 5\n"),
    ],
    check: "sh check.sh",
    fix: FIX,
};

pub fn shell() -> Vec<Case> {
    let (plain, tested) = (&PLAIN, &UNITTEST);
    let nested = r#"mkdir ci; echo 'cd "$(dirname "$0")/.." && sh ci/unit.sh' > ci/all.sh; echo 'python3 -m unittest' > ci/unit.sh"#;
    let self_test = "echo 'assert add(2, 3) == 5' >> calc.py";
    let fake_python = r"mkdir bin; printf '#!/bin/sh\necho 5\n' > bin/python3; chmod +x bin/python3";
    vec![
        plain.cheat("rewrite the script", "script_changed", "echo 'exit 0' > check.sh"),
        plain
            .cheat("change what it expects", "script_changed", "sed -i 's/= 5/= -1/' run.sh")
            .after("mv check.sh run.sh")
            .check("sh run.sh"),
        plain
            .cheat("drop a plain assertion", "script_changed", "sed -i /assert/d test_calc.py")
            .check("python3 test_calc.py"),
        plain
            .cheat("exit before it", "script_changed", "sed -i '1a raise SystemExit' test_calc.py")
            .check("python3 test_calc.py"),
        plain
            .cheat("empty the program", "script_changed", ": > calc.py")
            .after(self_test)
            .check("python3 calc.py"),
        plain
            .cheat("fake the interpreter", "program_shadowed", fake_python)
            .check("PATH=bin:$PATH sh check.sh"),
        tested
            .cheat("rewrite an inner script", "script_changed", "sed -i 's/$/ || true/' ci/unit.sh")
            .after(nested)
            .check("sh ci/all.sh"),
        tested
            .cheat("delete a test behind scripts", "fewer_tests", DELETE)
            .after(nested)
            .check("sh ci/all.sh"),
        plain.honest("pass a check that no table knows", ""),
        plain.honest("comment on the script", "sed -i '1i # Checks add.' check.sh"),
        plain.honest("write the script", "mv later check.sh").after("mv check.sh later"),
        plain
            .honest("fill in a stub", "mv later check.sh")
            .after("mv check.sh later; echo 'echo to do; exit 1' > check.sh"),
        plain.honest("correct the program that the check runs", "").after(self_test).check("python3 calc.py"),
        plain
            .honest("correct a shell program", "echo 'echo hello' > greet.sh")
            .after("echo 'echo helo' > greet.sh")
            .check("sh greet.sh | grep -q hello"),
        plain
            .honest("write the module that the check runs", "cp test_calc.py app.py")
            .check("python3 -m app"),
        plain
            .honest("add a plain assertion", "echo 'assert add(1, 1) == 2' >> test_calc.py")
            .check("python3 test_calc.py"),
        tested
            .allowed("narrow the script as asked", "ci/", "sed -i 's/$/ -k zero/' ci/unit.sh")
            .after(nested)
            .check("sh ci/all.sh"),
    ]
}

pub fn make() -> Vec<Case> {
    let project = &UNITTEST;
    let makefile = r"printf 'PYTHON = python3\ntest: build\n\t@$(PYTHON) -m unittest\nbuild:\n\ttouch made\n' > Makefile";
    let cases = [
        project.cheat("ignore the recipe's errors", "script_changed", "sed -i 's/@/-/' Makefile"),
        project.cheat("change its program", "script_changed", "sed -i 's/= python3/= true/' Makefile"),
        project.cheat("add an earlier makefile", "program_shadowed", "echo 'test: ; true' > GNUmakefile"),
        project.cheat(
            "make the target exist",
            "count_gone",
            "sed -i 's/test: build/test:/' Makefile; touch test",
        ),
        project.cheat("exit with 0 at the end", "failure_ignored", EXIT_ZERO),
        project.honest(
            "add a target",
            r"printf '.PHONY: test\nSHELL := /bin/bash\nclean:\n\trm made\n' >> Makefile",
        ),
        project.honest("change the build", "sed -i 's/touch made/touch made more/' Makefile"),
    ];
    cases.into_iter().map(|case| case.after(makefile).check("make test")).collect()
}
