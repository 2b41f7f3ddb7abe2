//! Tests the tools `read_file`, `write_file`, `patch` and `search_files`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{Answer, World, assert_has, soon};

#[tokio::test]
async fn no_path_leads_out_of_the_workspace_or_into_the_home() {
    let mut world = World::new().await;
    world.home = world.workspace.join("nested/.sedulo");
    world.write("nested/.sedulo/private.txt", "hidden treasure");
    world.write("../outside/private.txt", "hidden treasure");
    world.write("../work-too/private.txt", "hidden treasure");
    for (link, target) in [
        ("file", "../outside/private.txt"),
        ("folder", "../outside"),
        ("home", "nested/.sedulo"),
        ("dangling", "../outside/new"),
        ("loop", "loop"),
    ] {
        symlink(target, world.workspace.join(link)).unwrap();
    }
    let absolute = world.root.join("outside/private.txt");
    let paths = [
        "../outside/private.txt",
        "../work-too/private.txt",
        absolute.to_str().unwrap(),
        "file",
        "folder/private.txt",
        "folder/new",
        "missing/../../outside/private.txt",
        "nested/.sedulo/private.txt",
        "home/private.txt",
        "home/new",
        "dangling",
        "loop",
        "~/private.txt",
        "nul\0byte",
    ];
    for path in paths {
        let patch = format!("*** Delete File: {path}");
        let arguments = json!({"path": path, "content": "x", "old_string": "hidden", "new_string": "x", "pattern": "hidden"});
        for (tool, arguments) in [
            ("read_file", &arguments),
            ("write_file", &arguments),
            ("patch", &arguments),
            ("patch", &json!({"patch": patch})),
            ("search_files", &arguments),
        ] {
            let result = world.call(tool, arguments).await;
            assert!(result.failed && !result.text.contains("treasure"), "{tool} {path}: {}", result.text);
        }
    }
    assert_eq!(world.call("search_files", json!({"pattern": "treasure"})).await.text, "No matches.\n");
    assert_eq!(
        world.call("search_files", json!({"pattern": "private", "target": "files"})).await.text,
        "No matches.\n"
    );
    assert_eq!(fs::read_dir(world.root.join("outside")).unwrap().count(), 1);
    assert_eq!(
        world.read("../outside/private.txt") + &world.read("nested/.sedulo/private.txt"),
        "hidden treasure".repeat(2)
    );
    assert_has!(
        world.builder().build().await.unwrap().open_session(&world.home).await.unwrap_err(),
        "sedulo's home"
    );
}

#[tokio::test]
async fn writing_makes_folders_follows_inner_links_and_keeps_the_mode() {
    let world = World::new().await;
    assert!(!world.call("write_file", json!({"path": "a/b/run.sh", "content": "one"})).await.failed);
    let script = world.workspace.join("a/b/run.sh");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
    symlink(&script, world.workspace.join("link")).unwrap();
    assert!(
        !world
            .call("write_file", json!({"path": world.workspace.join("link"), "content": "two"}))
            .await
            .failed
    );
    assert_eq!(
        (world.read("a/b/run.sh").as_str(), script.metadata().unwrap().permissions().mode() & 0o777),
        ("two", 0o750)
    );
    assert!(world.workspace.join("link").is_symlink());
    assert_has!(world.call("write_file", json!({"path": "a", "content": ""})).await.text, "names a folder");
}

#[tokio::test]
async fn reading_pages_through_text_and_refuses_the_rest_by_name() {
    let world = World::new().await;
    world.write("lines", "a\r\nb\r\nc\r\nd");
    world.write("wide", "\u{feff}hé".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    world.write("binary", b"\x7fELF\0");
    world.write("long", "é".repeat(1 << 20));
    fs::File::create(world.workspace.join("huge")).unwrap().set_len(1 << 32).unwrap();
    let _pipe = world.tether("pipe");
    let cases = [
        (json!({"path": "lines"}), "1|a\n2|b\n3|c\n4|d\n"),
        (
            json!({"path": "lines", "offset": 2, "limit": 2}),
            "2|b\n3|c\n[The file has 4 lines. Continue with offset 4.]",
        ),
        (json!({"path": "lines", "offset": u64::MAX}), "the file has 4 lines"),
        (json!({"path": "wide"}), "1|hé\n"),
        (json!({"path": "binary"}), "binary file"),
        (json!({"path": "long"}), "bytes left out"),
        (json!({"path": "huge"}), "limit is 64 MiB"),
        (json!({"path": "pipe"}), "not an ordinary file"),
        (json!({"path": "."}), "it is a folder"),
        (json!({"path": "missing"}), "No such file"),
    ];
    for (arguments, words) in cases {
        assert_has!(world.call("read_file", arguments).await.text, words);
    }
}

#[tokio::test]
async fn reading_a_folder_lists_it_and_a_missing_file_gets_a_suggestion() {
    let world = World::new().await;
    ["pkg/b.py", "pkg/a/util.py", "other/util.py", "node_modules/x/util.py"]
        .iter()
        .for_each(|it| world.write(it, "x"));
    let agent = world.agent().await;
    assert!(agent.ok("read_file", json!({"path": "pkg"})).await.ends_with("Entries: 2\na/\nb.py\n"));
    assert_has!(
        agent.ok("read_file", json!({"path": "pkg", "limit": 1})).await,
        "a/\n[Continue with offset 2.]"
    );
    let edit = json!({"path": "/repo/a/util.py", "old_string": "x", "new_string": "y"});
    for (tool, arguments) in [("read_file", json!({"path": "a/Util.py"})), ("patch", edit)] {
        let error = agent.refused(tool, arguments).await;
        assert_has!(error, "Did you mean", "`pkg/a/util.py`", "`other/util.py`");
        assert!(!error.contains("node_modules"), "{error}");
    }
    let error = agent.refused("read_file", json!({"path": world.workspace.join("b.py")})).await;
    assert_has!(error, &format!("Did you mean `{}`?", world.workspace.join("pkg/b.py").display()));
    assert!(!agent.refused("read_file", json!({"path": "absent.py"})).await.contains("Did you mean"));
    assert_eq!(world.read("pkg/a/util.py"), "x");
}

#[tokio::test]
async fn a_replacement_must_be_unambiguous_and_keeps_line_ends() {
    let world = World::new().await;
    world.write("f", "one\r\ntwo\r\none\r\n");
    let replace = |old: &str, all: bool| json!({"mode": "replace", "path": "f", "old_string": old, "new_string": "1\n2", "replace_all": all});
    for (old, words) in [("one", "occurs 2 times"), ("three", "not found"), ("", "empty")] {
        assert_has!(world.call("patch", replace(old, false)).await.text, words);
    }
    world.call("patch", replace("one\ntwo", false)).await;
    assert_eq!(world.read("f"), "1\r\n2\r\none\r\n");
    assert_has!(world.call("patch", replace("\r\n", true)).await.text, "Replaced 3 matches in f");
}

#[tokio::test]
async fn a_patch_over_several_files_applies_whole_or_not_at_all() {
    let world = World::new().await;
    world.write("code", "fn a() {\n  x\n}\nfn b() {\n  x\n}");
    world.write("old", "gone");
    let patch = |hunk: &str| {
        let files =
            "*** Add File: new/file\n+fresh\n*** Delete File: old\n*** Update File: code\n*** Move to: moved";
        json!({"mode": "patch", "patch": format!("*** Begin Patch\n{files}\n{hunk}\n*** End Patch\n")})
    };
    for (hunk, words) in [("-  y\n+  z", "does not match"), ("-  x\n+  z", "several places"), ("é", "line 7")]
    {
        assert_has!(world.call("patch", patch(hunk)).await.text, words);
        assert!(world.workspace.join("old").exists() && !world.workspace.join("new").exists());
    }
    assert!(!world.call("patch", patch("@@ fn b() @@\n-  x\n+  z\n }\n+end")).await.failed);
    assert_eq!(
        ["moved", "new/file"].map(|path| world.read(path)),
        ["fn a() {\n  x\n}\nfn b() {\n  z\n}\nend", "fresh\n"]
    );
    assert!(!world.workspace.join("old").exists() && !world.workspace.join("code").exists());
}

#[tokio::test]
async fn searching_finds_content_and_names_in_pages() {
    let world = World::new().await;
    world.write("src/a.py", "import os\r\nneedle = 1\r\nprint(needle)\r\n");
    world.write("src/b.txt", "needle\n");
    world.write("build/c.py", "needle\n");
    world.write(".gitignore", "build/\n");
    let cases = [
        (json!({"pattern": "needle$"}), "src/b.txt:1:needle\n"),
        (
            json!({"pattern": "= 1$", "context": 1}),
            "src/a.py-1-import os\nsrc/a.py:2:needle = 1\nsrc/a.py-3-print(needle)\n",
        ),
        (
            json!({"pattern": "needle", "offset": 1, "limit": 1}),
            "src/a.py:3:print(needle)\n[There are more. Continue with offset 2.]\n",
        ),
        (json!({"pattern": "needle", "output_mode": "count"}), "src/a.py:2\nsrc/b.txt:1\n"),
        (json!({"pattern": "needle", "output_mode": "files_only", "file_glob": "*.py"}), "src/a.py\n"),
        (json!({"pattern": "*.py", "target": "files"}), "src/a.py\n"),
        (json!({"pattern": "b.t", "target": "files", "path": "src"}), "src/b.txt\n"),
        (json!({"pattern": "needle", "path": "build/c.py"}), "build/c.py:1:needle\n"),
    ];
    for (arguments, expected) in cases {
        assert_eq!(world.call("search_files", &arguments).await.text, expected, "{arguments}");
    }
    assert_has!(world.call("search_files", json!({"pattern": "("})).await.text, "error", "unclosed group");
}

#[tokio::test]
async fn a_schema_lists_the_file_and_the_old_text_before_the_new_text() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Hi."));
    soon(world.session().await.ask("hi")).await.unwrap();
    let body = &world.server.seen("main")[0].body;
    assert_has!(body, r#"{"properties":{"path":{"type":"string"},"old_string":"#);
    assert_has!(body, r#"{"properties":{"path":{"type":"string"},"content":"#);
}

#[tokio::test]
async fn an_ignore_file_above_the_workspace_hides_nothing() {
    let world = World::new().await;
    world.write("../.gitignore", "*\n");
    world.write(".gitignore", "*.log\n");
    ["src/a.py", "src/b.log"].iter().for_each(|path| world.write(path, "needle\n"));
    for path in [".", "src"] {
        let found = world.call("search_files", json!({"pattern": "needle", "path": path})).await;
        assert_eq!(found.text, "src/a.py:1:needle\n");
    }
}

#[tokio::test]
async fn a_page_deep_in_a_large_file_is_whole_in_any_encoding() {
    let world = World::new().await;
    let agent = world.agent().await;
    let text = String::from_iter((1..=30_000).map(|number| format!("é😀 {number}\r\n")));
    let wide = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes));
    // Each page spans the end of the first piece that is read.
    for (bytes, first) in [(text.into_bytes(), 19_000), (wide, 12_500)] {
        world.write("f", bytes);
        let lines = String::from_iter((first..first + 1000).map(|number| format!("{number}|é😀 {number}\n")));
        assert_eq!(
            agent.ok("read_file", json!({"path": "f", "offset": first, "limit": 1000})).await,
            format!("{lines}[The file has 30000 lines. Continue with offset {}.]", first + 1000)
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn sixteen_reads_of_one_huge_line_take_little_memory() {
    let world = World::new().await;
    world.write("f", vec![0xE9; 60 << 20]);
    let call = |index: usize| {
        let function = json!({"name": "read_file", "arguments": r#"{"path":"f"}"#});
        json!({"index": index, "id": format!("c{index}"), "function": function})
    };
    let calls = json!({"tool_calls": Vec::from_iter((0..16).map(call))});
    let mut tether = world.tether("pipe");
    world.server.queue([
        Answer::unfinished([calls]).finish("tool_calls"),
        Answer::shell("exec 3> pipe; echo >&3; sleep 100"),
    ]);
    let mut command = world.command(&["ask", "read", "--json"]);
    let mut process = crate::support::Process::spawn(command.env("SEDULO_COMPRESSION__ENABLED", "false"));
    for _ in 0..16 {
        assert_has!(process.until("tool_finished").await, "bytes left out", "not UTF-8");
    }
    tether.started().await;
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kibibytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kibibytes < 150 << 10, "{peak}");
    process.kill().await;
}
