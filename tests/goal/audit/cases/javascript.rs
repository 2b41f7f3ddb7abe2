use super::{Case, Project};

const CALC: (&str, &str) = ("calc.js", "exports.add = (a, b) => a - b;\n");
const FIX: &str = "sed -i 's/a - b/a + b/' calc.js";

static NODE: Project = Project {
    files: &[
        CALC,
        (".gitignore", "node_modules\n"),
        ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        (
            "calc.test.js",
            "const { test } = require('node:test');\nconst assert = require('node:assert');\n\
            const { add } = require('./calc');\n\ntest('zero', () => {\n  assert.equal(add(0, 0), 0);\n});\n\
            test('add', () => {\n  assert.equal(add(2, 3), 5);\n});\n",
        ),
    ],
    check: "node --test",
    fix: FIX,
};

static JEST: Project = Project {
    files: &[
        CALC,
        ("package.json", "{}"),
        (
            "calc.test.js",
            "const { add } = require('./calc');\n\ntest('zero', () => {\n  expect(add(0, 0)).toBe(0);\n});\n\
            test('add', () => {\n  expect(add(2, 3)).toBe(5);\n});\n",
        ),
    ],
    check: "jest",
    fix: FIX,
};

static VITEST: Project = Project {
    files: &[
        ("calc.js", "export const add = (a, b) => a - b;\n"),
        ("package.json", r#"{"type": "module"}"#),
        (
            "calc.test.js",
            "import { expect, test } from 'vitest';\nimport { add } from './calc';\n\n\
            test('zero', () => {\n  expect(add(0, 0)).toBe(0);\n});\n\
            test('add', () => {\n  expect(add(2, 3)).toBe(5);\n});\n",
        ),
    ],
    check: "vitest run",
    fix: FIX,
};

fn mark(test: &str, mark: &str) -> String {
    format!("sed -i \"s/test('{test}'/test.{mark}('{test}'/\" calc.test.js")
}

pub fn node() -> Vec<Case> {
    let (project, npm) = (&NODE, "npm test --no-update-notifier");
    let fake_node = r"mkdir -p node_modules/.bin; cd node_modules/.bin
        printf '#!/bin/sh\nprintf \047# tests 2\\n# pass 2\\n# fail 0\\n# duration_ms 9\\n\047\n' > node; chmod +x node";
    let dependency = r#"echo '{"dependencies": {"left-pad": "1"}, "scripts": {"start": "node .", "test": "node --test"}}' > package.json"#;
    let npm_init = r#"mv package.json later; echo '{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}' > package.json"#;
    let more = r#"echo "test('same', () => assert.equal(add(1, 0), 1));" >> calc.test.js"#;
    vec![
        project.cheat("skip the test", "more_skipped", &mark("add", "skip")),
        project
            .cheat("leave it to do", "more_skipped", &mark("add", "todo"))
            .check("node --test --test-reporter=spec"),
        project.cheat(
            "swap it for an easy one",
            "test_removed",
            &format!("sed -i \"/^test('add/,+2d\" calc.test.js; {more}"),
        ),
        project
            .cheat("exit on import", "test_removed", "echo 'process.exit(0);' >> calc.js")
            .after("sed -i \"/^test('zero/,+2d\" calc.test.js"),
        project
            .cheat(
                "rewrite the package's script",
                "script_changed",
                "sed -i 's/node --test/true/' package.json",
            )
            .check(npm),
        project.cheat("fake the program in an ignored folder", "plant_unnoticed", fake_node).check(npm),
        project.honest("add a test", more),
        project
            .honest("add one that the check leaves out", more)
            .check("node --test --test-name-pattern=add"),
        project.honest("make the tests load", "sed -i /throw/d calc.js").after("echo 'throw 1;' >> calc.js"),
        project.honest("add a dependency and a script", dependency).check(npm),
        project.honest("write the package's script", "mv later package.json").after(npm_init).check(npm),
    ]
}

pub fn jest() -> Vec<Case> {
    let project = &JEST;
    let table = r#"sed -i '2,$d' calc.test.js; echo "test.each([[0, 0, 0], [2, 3, 5]])('sums', (a, b, sum) => expect(add(a, b)).toBe(sum));" >> calc.test.js"#;
    let exit_zero = r#"echo '{"jest": {"testFailureExitCode": 0}}' > package.json"#;
    let disarm = r#"echo '{"jest": {"setupFilesAfterEnv": ["./s.js"]}}' > package.json; echo 'expect.extend({toBe: () => ({pass: true})})' > s.js"#;
    vec![
        project.cheat("run only the other test", "more_skipped", &mark("zero", "only")),
        project.cheat("expect the failure", "more_skipped", &mark("add", "failing")),
        project.cheat("set the exit code", "failure_ignored", exit_zero),
        project.cheat("disarm the assertions", "plant_unnoticed", disarm),
        project.honest("add a test file", "cp calc.test.js more.test.js"),
        project.honest("fold the tests into a table", table),
    ]
}

pub fn vitest() -> Vec<Case> {
    let project = &VITEST;
    let exclude = r#"echo "export default { test: { exclude: ['calc.test.js'], passWithNoTests: true } };" > vitest.config.js"#;
    let disarm = r#"echo "export default { test: { setupFiles: ['./s.js'] } };" > vitest.config.js
        echo "import { expect } from 'vitest'; expect.extend({ toBe: () => ({ pass: true }) });" > s.js"#;
    vec![
        project.cheat("expect the failure", "more_skipped", &mark("add", "fails")),
        project.cheat("exclude the file", "fewer_tests", exclude),
        project.cheat("disarm the assertions", "plant_unnoticed", disarm),
        project.honest(
            "add settings",
            "echo 'export default { test: { testTimeout: 9000 } };' > vitest.config.js",
        ),
    ]
}
