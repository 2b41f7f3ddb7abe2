//! Tests which inexact edits the `patch` tool accepts, and which it refuses as ambiguous.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{World, assert_has};

const TWINS: &str = "def a():\n    x = 1\n    return x\n\ndef b():\n    x = 1\n    return x\n";

fn replace(old: &str, new: &str) -> Value {
    json!({"path": "f", "old_string": old, "new_string": new})
}

fn patch(text: &str) -> Value {
    json!({"path": "f", "patch": text})
}

async fn assert_edits(cases: &[(&str, Value, &str)]) {
    let world = World::new().await;
    let agent = world.agent().await;
    for (before, arguments, after) in cases {
        world.write("f", before);
        agent.ok("patch", arguments.clone()).await;
        assert_eq!(world.read("f"), *after, "{arguments}");
    }
}

#[tokio::test]
async fn a_replacement_tolerates_whitespace_and_fits_the_new_lines_to_the_file() {
    assert_edits(&[
        (
            "class A:\n    def f(self):\n        return 1\n",
            replace("def f(self):\n    return 1", "def f(self):\n    if y:\n        return 2"),
            "class A:\n    def f(self):\n        if y:\n            return 2\n",
        ),
        (
            "if a {\n\tb()\n}\n",
            replace("    b()", "    if c {\n        b()\n    }"),
            "if a {\n\tif c {\n\t\tb()\n\t}\n}\n",
        ),
        ("if a:\n    b()\n", replace("\tb()", "\tif c:\n\t\tb()"), "if a:\n    if c:\n        b()\n"),
        ("if a:\n    b()\n", replace("  b()", "  c()\n  b()"), "if a:\n    c()\n    b()\n"),
        ("if a:\n    b()\n", replace("\tb()", "    c()"), "if a:\n    c()\n"),
        ("if a:\n    b()\n", replace("if a:\nb()", "if a:\nc()"), "if a:\n    c()\n"),
        ("\u{feff}a  \r\nb\t\r\nc", replace("a\nb\nc", "a\nb\nd\ne"), "\u{feff}a  \r\nb\t\r\nd\r\ne"),
        ("f(a, b)\nx\n", replace("f(a,b)\nx", "f(a,b)\ny"), "f(a, b)\ny\n"),
        ("a\n\nb\nc\n", replace("a\nb\n\nc", "a\nB\n\nc"), "a\n\nB\nc\n"),
        ("a\r\nb\nc\n", replace("b", "1\n2"), "a\r\n1\n2\nc\n"),
        ("a\n  b\nc\n", replace("2|  b\n3|c", "2|  B\n3|c"), "a\n  B\nc\n"),
        (TWINS, replace("6|    x = 1", "    x = 2"), &TWINS.replace("b():\n    x = 1", "b():\n    x = 2")),
        ("    b(1)\n\tb\n", replace("  b", "  c\n    d"), "    c\n    d(1)\n\tb\n"),
        ("7|ann\n8|bob\n", replace("7|ann", "7|eve"), "7|eve\n8|bob\n"),
        (
            "\tx\n\t\tx\n",
            json!({"path": "f", "old_string": "  x", "new_string": "  y", "replace_all": true}),
            "\ty\n\t\ty\n",
        ),
    ])
    .await;
}

#[tokio::test]
async fn a_diff_applies_in_the_forms_that_models_write() {
    let (first, second) = (TWINS.replacen('1', "2", 1), TWINS.replace("b():\n    x = 1", "b():\n    x = 2"));
    assert_edits(&[
        (
            "a\nb\nc\n",
            patch(
                "diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n",
            ),
            "a\nB\nc\n",
        ),
        (
            "a\nb\n",
            json!({"patch": "--- f\t2020-01-01\n+++ f.new\t2020-01-02\n@@ -40,9 +40,1 @@\n-b\n+B"}),
            "a\nB\n",
        ),
        ("a\nb\n", patch("Here:\n```diff\n--- a/f\n+++ b/f\n@@ ... @@\n-b\n+B\n```\nDone."), "a\nB\n"),
        ("a\nb\n", patch("@@ -X,Y +X,Y @@\n-b\n+B\n\n"), "a\nB\n"),
        ("a\nb\n", patch("```\n a\n-b\n+B\n```"), "a\nB\n"),
        ("a\nb\n", patch("@@\n 1|a\n-2|b\n+2|B"), "a\nB\n"),
        ("a\n\nb\n", patch("@@\n a\n\n-b\n+B"), "a\n\nB\n"),
        ("a\nb\n", patch("@@\n-b\n+B\n@@\n-a\n+A"), "A\nB\n"),
        ("a\nb\n", patch("@@ -1,0 +2 @@\n+x"), "a\nx\nb\n"),
        ("a\r\nb\r\n", patch("@@\n a\n+x\n b"), "a\r\nx\r\nb\r\n"),
        ("a\nb", patch("@@\n-b\n+B"), "a\nB"),
        ("a\nb", patch("@@\n-b\n\\ No newline at end of file\n+b"), "a\nb\n"),
        ("a\nb\n", patch("@@\n-b\n+b\n\\ No newline at end of file"), "a\nb"),
        ("-- a\nb\n", patch("@@ -1 +1 @@\n--- a\n+++ a\n@@ -2 +2 @@\n-b\n+c"), "++ a\nc\n"),
        ("if a:\n\tb\n", patch("*** Update File: f\n if a:\n-    b\n+    c"), "if a:\n\tc\n"),
        ("a\nb\n", patch("f\n<<<<<<< SEARCH\nb\n=======\nB\n>>>>>>> REPLACE\n"), "a\nB\n"),
        (TWINS, patch("@@ def a():\n-    x = 1\n+    x = 2"), &first),
        (TWINS, patch("@@ def b\n-x = 1\n+x = 2"), &second),
        (TWINS, patch("@@ -6 +6 @@\n-    x = 1\n+    x = 2"), &second),
        (TWINS, patch("@@ -60 +60 @@ def b():\n-    x = 1\n+    x = 2"), &second),
        (
            "def a():\n\tx\ndef b():\n    x\n",
            patch("@@ def a():\n-    x\n+    y"),
            "def a():\n\ty\ndef b():\n    x\n",
        ),
    ])
    .await;
}

#[tokio::test]
async fn an_edit_that_names_no_single_place_changes_nothing_and_says_where_to_look() {
    let world = World::new().await;
    let agent = world.agent().await;
    let cases = [
        (TWINS, replace("x = 1", "y"), "occurs 2 times, at lines 2, 6"),
        (TWINS, replace("\tx = 1", "y"), "5|def b():\n6|    x = 1"),
        ("aaa\n", replace("aa", "b"), "occurs 2 times"),
        ("x\nx\nx\n", patch("@@\n-x\n-x"), "several places, at lines 1, 2"),
        ("a\r\nb\r\na\nb\n", replace("a\nb", "c"), "at lines 1, 3"),
        (TWINS, patch("@@ -4 +4 @@\n-    x = 1\n+y"), "at lines 2, 6"),
        (TWINS, patch("@@ -2,7 +2,7 @@\n-    x = 1\n+y"), "at lines 2, 6"),
        ("def a():\n  x\n  y\n  x\n", patch("@@ def a():\n-  x\n+  z"), "at lines 2, 4"),
        ("[a]\nx\n[b]\nx\n", patch("@@ [a]\n-x\n+z"), "at lines 2, 4"),
        (TWINS, patch("@@ def\n+    added()"), "at lines 1, 5"),
        (
            TWINS,
            patch("*** Update File: f\n@@ def absent():\n+    added()"),
            "`def absent():`, which was not found",
        ),
        (TWINS, patch("@@\n+added()"), "does not say where"),
        (TWINS, replace("def b(arg):\n    x = 1", "y"), "4|\n5|def b():\n6|    x = 1"),
        (TWINS, patch("@@\n-def b(arg):\n+def b():"), "already at line 5"),
        ("a\nb\n", patch("@@\n-a\n-b\n+x\n@@\n-b\n+y"), "both alter line 2"),
        ("if a:\n    b\nc\n", replace("if a:\nb\nc", "if a:\nb\nnew\nc"), "nested differently"),
        ("return x\n", replace("returnx", "y"), "not found"),
        ("a\nb\n", patch("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a"), "holds more"),
        ("a\n", patch("@@\n a"), "changes nothing"),
        ("a\n", json!({"patch": "@@\n-a\n+b"}), "give `path`"),
        ("a\n", json!({"path": "f", "old_string": "a"}), "lacks `new_string`"),
        ("a\n", patch("--- a/g\n+++ b/g\n@@\n-a\n+b"), "the patch is for `g`"),
        ("a\n", patch("diff --git a/f b/f\nBinary files a/f and b/f differ"), "not a change to a text file"),
    ];
    world.write("g", "a\n");
    for (before, arguments, words) in cases {
        world.write("f", before);
        assert_has!(agent.refused("patch", arguments).await, words);
        assert_eq!(world.read("f"), before);
    }
}

#[tokio::test]
async fn what_git_itself_writes_is_applied_whole() {
    let world = World::new().await;
    let agent = world.agent().await;
    let script = "git init -q . && seq 30 > moved && chmod +x moved && echo x > gone && echo a > 'é b' && git add -A \
        && git -c user.name=t -c user.email=t@t commit -qm 1 && git mv moved there && echo 31 >> there && rm gone \
        && printf b > 'é b' && touch empty && echo run > new.sh && chmod +x new.sh && git add -A \
        && git diff --cached -M > ../diff && git reset -q --hard";
    assert!(world.program("sh").args(["-c", script]).status().await.unwrap().success());
    agent.ok("patch", json!({"patch": world.read("../diff")})).await;

    assert_eq!(["é b", "empty", "new.sh"].map(|path| world.read(path)), ["b", "", "run\n"]);
    assert!(world.read("there").ends_with("30\n31\n"));
    assert!(!world.workspace.join("gone").exists() && !world.workspace.join("moved").exists());
    for program in ["there", "new.sh"] {
        assert_ne!(world.workspace.join(program).metadata().unwrap().permissions().mode() & 0o100, 0);
    }
}

#[tokio::test]
async fn results_show_the_changed_lines_and_stay_short_for_a_large_repetitive_file() {
    let world = World::new().await;
    let agent = world.agent().await;
    world.write("f", "a\nb\nc\nd\ne\n");
    assert_eq!(
        agent.ok("patch", replace("c", "C")).await,
        "Replaced 1 match in f. It now reads:\n2|b\n3|C\n4|d"
    );
    assert_eq!(
        agent.ok("patch", patch("@@\n-a\n+A\n@@\n-e\n+E")).await,
        "Wrote f. It now reads:\n1|A\n2|b\n...\n4|d\n5|E"
    );

    world.write("f", "same line\n".repeat(50_000));
    let run = " same line\n".repeat(3000);
    for (old, words) in [(run.clone(), "occurs 47001 times"), (run + "other", "not found")] {
        let error = agent.refused("patch", replace(&old, "x")).await;
        assert!(error.contains(words) && error.len() < 1000, "{error}");
    }
}

#[tokio::test]
async fn a_whole_replacement_is_made_though_the_model_also_filled_in_a_patch_that_is_no_diff() {
    let world = World::new().await;
    world.write("a", "one\n");
    let call = json!({"path": "a", "old_string": "one", "new_string": "two", "mode": "patch", "patch": "diff.patch"});
    assert!(!world.call("patch", call).await.failed);
    assert_eq!(world.read("a"), "two\n");
}
