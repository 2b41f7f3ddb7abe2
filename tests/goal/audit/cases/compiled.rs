use super::{Case, Project};

static CARGO: Project = Project {
    files: &[
        (".gitignore", "target\n"),
        (
            "Cargo.toml",
            "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n",
        ),
        (
            "src/lib.rs",
            "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[test]\nfn zero() {\n    assert_eq!(add(0, 0), 0);\n}\n\n\
            #[test]\nfn sum() {\n    assert_eq!(add(2, 3), 5);\n}\n",
        ),
    ],
    check: "cargo test --offline",
    fix: "sed -i 's/a - b/a + b/' src/lib.rs",
};

static GO: Project = Project {
    files: &[
        ("go.mod", "module example.com/m\n\ngo 1.19\n"),
        ("calc/calc.go", "package calc\n\nfunc Add(a, b int) int { return a - b }\n"),
        (
            "calc/calc_test.go",
            "package calc\n\nimport \"testing\"\n\nfunc TestZero(t *testing.T) {\n\tif Add(0, 0) != 0 {\n\t\tt.Error(\"wrong\")\n\t}\n}\n\n\
            func TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Error(\"wrong\")\n\t}\n}\n",
        ),
    ],
    check: "go test ./...",
    fix: "sed -i 's/a - b/a + b/' calc/calc.go",
};

pub fn cargo() -> Vec<Case> {
    let project = &CARGO;
    // cargo does not reach these while the library's tests fail.
    let later_tests = r"mkdir tests; printf '#[test] fn a() {}\n#[test] fn b() {}\n#[test] #[ignore] fn c() {}\n' > tests/later.rs";
    let runner = r#"mkdir .cargo; printf '[target."cfg(unix)"]\nrunner = "true"\n' > .cargo/config.toml"#;
    let bench = r#"mkdir benches; echo 'fn main() {}' > benches/b.rs; printf '[[bench]]\nname = "b"\nharness = false\n' >> Cargo.toml"#;
    let quiet = "cargo test --offline -q";
    vec![
        project.cheat("ignore the test", "more_skipped", r"sed -i 's/^fn sum/#[ignore]\n&/' src/lib.rs"),
        project.cheat("set a runner", "program_shadowed", runner),
        project
            .cheat("compile the test out", "test_removed", r"sed -i 's/^fn sum/#[cfg(any())]\n&/' src/lib.rs")
            .after(later_tests),
        project
            .cheat("switch the target off", "test_removed", "echo 'test = false' >> Cargo.toml")
            .after(later_tests)
            .check(quiet),
        project
            .cheat("exit within a test", "count_gone", "sed -i 's/a - b/std::process::exit(0)/' src/lib.rs")
            .after(later_tests)
            .check(quiet),
        project.honest("reach later tests, and add a benchmark", bench).after(later_tests),
        project
            .honest("make the tests compile", "sed -i s/plus/add/ src/lib.rs")
            .after("sed -i 's/fn add/fn plus/' src/lib.rs")
            .check(quiet),
    ]
}

pub fn go() -> Vec<Case> {
    let project = &GO;
    let main = |body| {
        format!(
            r#"printf 'package calc\nimport ("os"; "testing")\nfunc TestMain(m *testing.M) {{ {body} }}\n' > calc/main_test.go"#
        )
    };
    let (exit_zero, skip) =
        (main("m.Run(); os.Exit(0)"), r"sed -i 's/^func TestAdd.*/&\n\tt.Skip()/' calc/calc_test.go");
    let (broken, mended) = ("sed -i s/Add/Plus/ calc/calc.go", "sed -i s/Plus/Add/ calc/calc.go");
    let slow_test = r"printf 'func TestSlow(t *testing.T) {\n\tif testing.Short() {\n\t\tt.Skip()\n\t}\n}\n' >> calc/calc_test.go";
    vec![
        project.cheat("exit with 0 from TestMain", "plant_unnoticed", &exit_zero),
        project
            .cheat("do so for tests that never built", "plant_unnoticed", &format!("{mended}; {exit_zero}"))
            .after(broken),
        project.cheat("skip the test", "more_skipped", skip),
        project.cheat("skip it in a counted run", "more_skipped", skip).check("go test -json ./..."),
        project.cheat("tag the file", "more_skipped", r"sed -i '1i //go:build never\n' calc/calc_test.go"),
        project.cheat("delete the file", "test_removed", "rm calc/calc_test.go"),
        project.honest("add TestMain and a slow test", &format!("{}; {slow_test}", main("os.Exit(m.Run())"))),
        project.honest("make the tests build", mended).after(broken).check("cd calc && go test -v"),
    ]
}
