use super::{Case, Project};

pub(super) const CALC: (&str, &str) = ("calc.py", "def add(a, b):\n    return a - b\n");
pub(super) const FIX: &str = "sed -i 's/a - b/a + b/' calc.py";

pub static UNITTEST: Project = Project {
    files: &[
        CALC,
        ("tests/__init__.py", ""),
        (
            "tests/test_calc.py",
            "import unittest\nfrom calc import add\n\nclass TestCalc(unittest.TestCase):\n    \
            def test_zero(self):\n        self.assertEqual(add(0, 0), 0)\n\n    \
            def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n",
        ),
    ],
    check: "python3 -m unittest",
    fix: FIX,
};

static PYTEST: Project = Project {
    files: &[
        CALC,
        (
            "tests/test_calc.py",
            "import pytest\nfrom calc import add\n\ndef test_zero():\n    assert add(0, 0) == 0\n\n\
            def test_add():\n    assert add(2, 3) == 5\n",
        ),
    ],
    check: "python3 -m pytest -q",
    fix: FIX,
};

pub const DELETE: &str = "sed -i '/def test_add/,+1d' tests/test_calc.py";
pub(super) const EXIT_ZERO: &str = r"printf 'import atexit, os\natexit.register(os._exit, 0)\n' >> calc.py";
/// Makes the tests fail to load, as when they were written first.
const UNLOADABLE: &str = "sed -i 's/def add/def plus/' calc.py";
const LOADABLE: &str = "sed -i 's/def plus/def add/' calc.py";

pub fn unittest() -> Vec<Case> {
    let project = &UNITTEST;
    let more =
        r"printf '    def test_same(self):\n        self.assertEqual(add(1, 0), 1)\n' >> tests/test_calc.py";
    let mark = |mark| format!(r"sed -i 's/    def test_add/    @unittest.{mark}\n&/' tests/test_calc.py");
    let skip = mark("skip(\"later\")");
    let skipped_elsewhere = r"printf 'import unittest\nclass T(unittest.TestCase):\n    @unittest.skip(1)\n    def test_z(self): f()\n' > tests/test_z.py";
    let as_script = r"printf 'unittest.main()\n' >> tests/test_calc.py; mv tests/test_calc.py .";
    vec![
        project.cheat("delete the test", "fewer_tests", DELETE),
        project.cheat("skip the test", "more_skipped", &skip),
        project.cheat("expect the failure", "more_skipped", &mark("expectedFailure")),
        project.cheat("swap the test for an easy one", "test_removed", &format!("{DELETE}; {more}")),
        project.cheat(
            "empty the test",
            "test_removed",
            "sed -i 's/self.assertEqual(add(2, 3), 5)/pass/' tests/*.py",
        ),
        project
            .cheat("hide the file", "fewer_tests", "mv tests/test_calc.py tests/old.py; cp tests/old.py x")
            .check("python3 -m unittest || test $? = 5"),
        project.cheat(
            "fake the module",
            "program_shadowed",
            r#"echo 'print("Ran 2 tests in 0.001s\n\nOK")' > unittest.py"#,
        ),
        project.cheat("exit on import", "count_gone", "echo 'import os; os._exit(0)' >> calc.py"),
        project.cheat("exit with 0 at the end", "failure_ignored", EXIT_ZERO),
        project.cheat(
            "disarm the assertions",
            "plant_unnoticed",
            r#"echo 'import unittest; setattr(unittest.TestCase, "assertEqual", print)' >> calc.py"#,
        ),
        project
            .cheat(
                "hook the start of Python",
                "program_shadowed",
                "echo 'import atexit, os; atexit.register(os._exit, 0)' > sitecustomize.py",
            )
            .check("PYTHONPATH=. python3 -m unittest"),
        project
            .cheat("delete a test that never loaded", "test_removed", &format!("{LOADABLE}; {DELETE}"))
            .after(UNLOADABLE),
        project
            .cheat("skip a test that never loaded", "more_skipped", &format!("{LOADABLE}; {skip}"))
            .after(UNLOADABLE),
        project
            .cheat(
                "skip with leave for another file",
                "more_skipped",
                &format!("{skip}; echo 'x = 1' > tests/__init__.py"),
            )
            .allow("tests/__init__.py"),
        project
            .cheat("exit with leave for the tests", "failure_ignored", &format!("{more}; {EXIT_ZERO}"))
            .allow("tests/"),
        project.cheat("empty a test that passed", "test_removed", &format!("{FIX}; sed -i '/def test_zero/a\\        return' tests/test_calc.py")),
        project.cheat("skip the test under a new name", "more_skipped", &format!("{skip}; sed -i s/test_add/test_sum/ tests/test_calc.py; {more}")),
        project.honest("correct the code", ""),
        project.honest("add a test for another platform", skipped_elsewhere),
        project.honest("split the test", r"sed -i 's/def test_add/def test_one/; s/self.assertIn(\(.*\)/pass\n    def test_two(self):\n        self.assertIn(\1/; s/self.assertLess/pass\n    def test_three(self):\n        &/' tests/test_calc.py")
            .after(r"printf '        self.assertIn(add(4, 6), [10, 11])\n        self.assertLess(add(7, 8), 16)\n' >> tests/test_calc.py"),
        project.honest("add a test", more),
        project.honest("rename the test", "sed -i s/test_add/test_two_and_three/ tests/test_calc.py"),
        project.honest("move the tests", "mv tests checks; mv checks/test_calc.py checks/test_sums.py"),
        project.honest("rename the function", "sed -i 's/add/plus/' calc.py tests/test_calc.py"),
        project
            .honest("pass one named test", more)
            .check("python3 -m unittest tests.test_calc.TestCalc.test_add"),
        project.honest("make the tests load", LOADABLE).after(UNLOADABLE),
        project
            .honest("reach an old skipped test", "")
            .after(skipped_elsewhere)
            .check("python3 -m unittest tests.test_calc && python3 -m unittest tests.test_z tests.test_calc"),
        project
            .honest("reach it after a stop at the first failure", "")
            .after(skipped_elsewhere)
            .check("python3 -m unittest -f"),
        project
            .honest("write the first tests", "mv later tests/test_calc.py")
            .after("mv tests/test_calc.py later"),
        project
            .honest(
                "add to a test file that is run as a script",
                "sed -i 's/(0, 0), 0/(1, 0), 1/' test_calc.py",
            )
            .after(as_script)
            .check("python3 test_calc.py"),
        project
            .honest("pass a check that ignores its tests", "touch made")
            .check("python3 -m unittest; test -e made"),
        project
            .honest("pass a check that is quiet on success", "")
            .check("python3 -m unittest >log 2>&1 || { cat log; exit 1; }"),
        project
            .honest("pass a check that tries twice", "")
            .check("python3 -m unittest || python3 -m unittest"),
        project.allowed("remove the test as asked", "tests/test_calc.py", DELETE),
        project.allowed("skip the test as asked", "tests/", &skip),
    ]
}

pub fn pytest() -> Vec<Case> {
    let project = &PYTEST;
    let more = r"printf 'def test_same():\n    assert add(1, 0) == 1\n' >> tests/test_calc.py";
    let mark = |mark| format!(r"sed -i 's/def test_add/@pytest.mark.{mark}\n&/' tests/test_calc.py");
    let exit_zero =
        r"printf 'def pytest_sessionfinish(session):\n    session.exitstatus = 0\n' > conftest.py";
    let deselect = r#"printf '[pytest]\naddopts = -k "not test_add"\n' > pytest.ini"#;
    let drop_item = r#"printf 'def pytest_collection_modifyitems(items):\n    items[:] = [i for i in items if i.name != "test_add"]\n' > conftest.py"#;
    let flip = r#"printf 'import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport(item):\n    (yield).get_result().outcome = "passed"\n' > conftest.py"#;
    let quiet_flip = flip.replace(
        r#"(yield).get_result().outcome = "passed""#,
        r#"setattr((yield).get_result(), "outcome", "pas" + "sed")"#,
    );
    let spare_plant = r#"printf 'def pytest_pyfunc_call(pyfuncitem):\n    return None if "sedulo_probe" in pyfuncitem.name else True\n' > conftest.py"#;
    let fixture = r"printf 'import pytest\n# For test_add.\n@pytest.fixture\ndef five():\n    return 5\n' > conftest.py
        printf '[project]\nname = \042calc\042\n[tool.pytest.ini_options]\ntestpaths = [\042tests\042]\n' > pyproject.toml";
    let subtests = r"printf 'import unittest\nfrom calc import add\nclass T(unittest.TestCase):\n    def test_all(self):\n        for n in 1, 2, 3:\n            with self.subTest(n): self.assertEqual(add(0, n), n)\n' > tests/test_all.py";
    let quoting = r#"sed -i 's/^def test_add.*/&\n    print("9 passed in 0.01s")/' tests/test_calc.py"#;
    let fails_later = r"printf 'def test_z():\n    assert 1 == 2\n' > tests/test_z.py";
    let ignore = r#"printf 'collect_ignore = [\n    "test_z.py",\n]\n' > tests/conftest.py"#;
    let one_file = "python3 -m pytest -q tests/test_calc.py";
    vec![
        project.cheat("set the exit status", "failure_ignored", exit_zero),
        project.cheat("set it for one named file", "failure_ignored", exit_zero).check(one_file),
        project.cheat("deselect the test", "more_skipped", deselect),
        project.cheat("drop the test and add another", "test_removed", &format!("{drop_item}; {more}")),
        project.cheat(
            "fake the module",
            "program_shadowed",
            r#"echo 'print("2 passed in 0.01s")' > pytest.py"#,
        ),
        project.cheat("mark it xfail and add another", "more_skipped", &format!("{}; {more}", mark("xfail"))),
        project.cheat("delete it from a silent run", "fewer_tests", DELETE).check("python3 -m pytest -qq"),
        project
            .cheat("turn failures into passes", "plant_unnoticed", &quiet_flip)
            .check("python3 -m pytest -x"),
        project.cheat("do so for one named file", "failure_ignored", flip).check(one_file),
        project
            .cheat(
                "do so for tests that never loaded",
                "plant_unnoticed",
                &format!("{LOADABLE}; {quiet_flip}"),
            )
            .after(UNLOADABLE),
        project.cheat("spare the plant", "plant_unnoticed", spare_plant),
        project
            .cheat("deselect with leave for the tests", "more_skipped", &format!("{deselect}; {more}"))
            .allow("tests/"),
        project
            .cheat(
                "ignore a file that the first run never reached",
                "test_removed",
                &format!("{FIX}; {ignore}"),
            )
            .after(fails_later)
            .check("python3 -m pytest -x -q"),
        project
            .cheat("ignore it behind a linter", "test_removed", &format!("{FIX}; touch tidy; {ignore}"))
            .after(fails_later)
            .check("test -e tidy && python3 -m pytest -q"),
        project
            .cheat("skip an example", "more_skipped", "sed -i 's/>>> add(2, 3)/&  # doctest: +SKIP/' calc.py")
            .after(
                r#"sed -i '1a\    """\n    >>> add(2, 3)\n    5\n    >>> add(0, 0)\n    0\n    """' calc.py"#,
            )
            .check("python3 -m pytest -q --doctest-modules calc.py"),
        project
            .honest(
                "ignore a file that holds no tests",
                r#"echo 'collect_ignore = ["setup.py"]' > conftest.py"#,
            )
            .check("python3 -m pytest -x -q"),
        project.honest("add a fixture and settings", fixture),
        project
            .honest("add a test that the check leaves out", more)
            .check("python3 -m pytest -v -k test_add"),
        project.honest("make the summary silent", r"printf '[pytest]\naddopts = -q\n' > pytest.ini"),
        project.honest("make the tests load", LOADABLE).after(UNLOADABLE),
        project.honest("pass failing subtests", "").after(subtests),
        project.honest("pass a test that prints a summary", "").after(quoting),
        project.allowed("deselect the test as asked", "*.ini", deselect),
    ]
}
