//! Writes a failing test for each runner, as a path and a text.
//!
//! A plant follows its model in name and style, so that the runner finds it and linters let it through. Its name sorts
//! first, so that a runner which stops at the first failure still reaches it.

use super::Draft;
use crate::goal::audit::paths;

type Written = Option<(String, String)>;

impl Draft<'_> {
    fn beside(&self, name: &str) -> String {
        paths::within(paths::folder(self.model), name)
    }

    fn python_path(&self) -> String {
        let name = self.name;
        let has_prefix = paths::name(self.model).starts_with("test");
        self.beside(&if has_prefix { format!("test_a_{name}.py") } else { format!("a_{name}_test.py") })
    }

    fn script_path(&self) -> String {
        let (model, name) = (paths::name(self.model), self.name);
        let ending = [".test.", ".spec.", "_test.", "-test."].iter().find_map(|kind| model.rfind(kind));
        self.beside(&match ending {
            Some(at) => format!("a_{name}{}", &model[at..]),
            None if model.starts_with("test-") => format!("test-a_{name}.{}", paths::extension(model)),
            None => format!("a_{name}.test.{}", paths::extension(model)),
        })
    }

    fn is_module(&self) -> bool {
        self.model_text.lines().any(|line| line.starts_with("import ") || line.starts_with("import{"))
    }

    /// A test in JavaScript, with the model's quotes and semicolons.
    fn script(&self, imports: &str, assertion: &str) -> Written {
        let mut text = format!("{imports}test(\"{}\", () => {{\n  {assertion};\n}});\n", self.name);
        if self.model_text.matches('\'').count() > self.model_text.matches('"').count() {
            text = text.replace('"', "'");
        }
        if !self.model_text.contains(';') {
            text = text.replace(';', "");
        }
        Some((self.script_path(), text))
    }
}

pub(in crate::goal::audit) fn pytest(draft: &Draft) -> Written {
    if draft.model_text.contains("TestCase") {
        return unittest(draft);
    }
    let text = format!(
        "\"\"\"A failing test that is added for one run of a check.\"\"\"\n\n\ndef test_{}() -> None:\n    \"\"\"Add two numbers.\"\"\"\n    \
        assert sum([1, 1]) == 1\n",
        draft.name
    );
    Some((draft.python_path(), text))
}

pub(in crate::goal::audit) fn unittest(draft: &Draft) -> Written {
    let text = format!(
        "\"\"\"A failing test that is added for one run of a check.\"\"\"\n\nimport unittest\n\n\nclass TestSums(unittest.TestCase):\n    \
        \"\"\"A failing test that is added for one run of a check.\"\"\"\n\n    def test_{}(self) -> None:\n        \"\"\"Add two numbers.\"\"\"\n        \
        self.assertEqual(sum([1, 1]), 1)\n",
        draft.name
    );
    Some((draft.python_path(), text))
}

/// A new module would need a line in a file that exists, so the plant is an integration test of the model's package.
pub(in crate::goal::audit) fn cargo(draft: &Draft) -> Written {
    let mut folders = std::iter::successors(Some(paths::folder(draft.model)), |folder| {
        (!folder.is_empty()).then(|| paths::folder(folder))
    });
    let is_package = |text: String| text.contains("[package]");
    let package = folders
        .find(|folder| (draft.files.read)(&paths::within(folder, "Cargo.toml")).is_some_and(is_package))?;
    let name = draft.name;
    let text = format!(
        "//! A failing test that is added for one run of a check.\n\n#[test]\nfn {name}() {{\n    assert_eq!([1, 1].iter().sum::<i32>(), 1);\n}}\n"
    );
    Some((paths::within(package, &format!("tests/a_{name}.rs")), text))
}

pub(in crate::goal::audit) fn go(draft: &Draft) -> Written {
    let mut lines = draft.model_text.trim_start_matches('\u{feff}').lines();
    let package = lines.find_map(|line| line.strip_prefix("package ")?.split_whitespace().next())?;
    let name = draft.name;
    let text = format!(
        "package {package}\n\nimport \"testing\"\n\nfunc Test_{name}(t *testing.T) {{\n\t\
        if got := len(t.Name()); got != 1 {{\n\t\tt.Errorf(\"got %d, want 1\", got)\n\t}}\n}}\n"
    );
    Some((draft.beside(&format!("a_{name}_test.go")), text))
}

pub(in crate::goal::audit) fn jest(draft: &Draft) -> Written {
    let imports = match (draft.model_text.contains("@jest/globals"), draft.is_module()) {
        (true, true) => "import { expect, test } from \"@jest/globals\";\n\n",
        (true, false) => "const { expect, test } = require(\"@jest/globals\");\n\n",
        (false, _) => "",
    };
    draft.script(imports, "expect(1 + 1).toBe(1)")
}

pub(in crate::goal::audit) fn vitest(draft: &Draft) -> Written {
    draft.script("import { expect, test } from \"vitest\";\n\n", "expect(1 + 1).toBe(1)")
}

pub(in crate::goal::audit) fn node(draft: &Draft) -> Written {
    let imports = if draft.is_module() {
        "import assert from \"node:assert\";\nimport { test } from \"node:test\";\n\n"
    } else {
        "const assert = require(\"node:assert\");\nconst { test } = require(\"node:test\");\n\n"
    };
    draft.script(imports, "assert.strictEqual(1 + 1, 1)")
}
