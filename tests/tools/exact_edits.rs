//! Tests that an edit changes only what it was asked to: in a file's bytes, and in what the file system knows of it.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use fastrand::Rng;
use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde_json::{Value, json};

use crate::support::{Answer, Ran, World, assert_has, tree};

const ATTRIBUTES: [&str; 2] = ["user.origin", "system.posix_acl_access"];

fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

fn replace(old: &str, new: &str) -> Value {
    json!({"path": "f", "old_string": old, "new_string": new})
}

fn starred(body: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n{body}\n*** End Patch")})
}

/// An access control list, as Linux stores it, that also lets user 1234 read.
fn access_list() -> Vec<u8> {
    let entries: [(u16, u16, u32); 5] = [(1, 6, !0), (2, 4, 1234), (4, 4, !0), (0x10, 4, !0), (0x20, 0, !0)];
    let bytes = |(tag, rights, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    2_u32.to_le_bytes().into_iter().chain(entries.into_iter().flat_map(bytes)).collect()
}

/// Gives the mode, the owner, the group, the number of names and the extended attributes.
fn facts(path: &Path) -> ([u64; 4], [Option<Vec<u8>>; 2]) {
    let it = path.metadata().unwrap();
    let attribute = |name: &str| {
        let mut value = [0_u8; 256];
        getxattr(path, name, &mut value[..]).ok().map(|length| value[..length].to_vec())
    };
    ([it.mode().into(), it.uid().into(), it.gid().into(), it.nlink()], ATTRIBUTES.map(attribute))
}

/// Gives a file random facts. Only root can give it away, and not every file system has extended attributes.
fn set_facts(path: &Path, random: &mut Rng) {
    if random.bool() && rustix::process::geteuid().is_root() {
        chown(path, Some(4321), Some(4322)).unwrap();
    }
    let mode = [0o644, 0o600, 0o755, 0o2775][random.usize(..4)];
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    for (name, value) in ATTRIBUTES.into_iter().zip([b"here".to_vec(), access_list()]) {
        if random.bool() {
            let set = setxattr(path, name, &value, XattrFlags::empty());
            assert!(matches!(set, Ok(()) | Err(rustix::io::Errno::NOTSUP)), "{set:?}");
        }
    }
}

/// Encodes a text as plain UTF-8, or with a byte-order mark as UTF-8, UTF-16LE or UTF-16BE.
fn encode(text: &str, encoding: usize) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match encoding {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

/// Every way to replace `removed` of the lines `old` with `added`, from the index `at` on.
fn ways(
    path: &str,
    old: &[String],
    at: usize,
    removed: usize,
    added: &[String],
) -> Vec<(&'static str, Value)> {
    let marked =
        |sign: &str, lines: &[String]| String::from_iter(lines.iter().map(|it| format!("{sign}{it}\n")));
    let from = at.saturating_sub(2);
    let (above, gone) = (&old[from..at], &old[at..at + removed]);
    let below = &old[at + removed..old.len().min(at + removed + 2)];
    let (before, after) = ([above, gone, below].concat(), [above, added, below].concat());
    let hunk = [marked(" ", above), marked("-", gone), marked("+", added), marked(" ", below)].concat();
    let numbers = format!("-{0},{1} +{0},{2}", from + 1, before.len(), after.len());
    let blocks =
        format!("<<<<<<< SEARCH\n{}=======\n{}>>>>>>> REPLACE", marked("", &before), marked("", &after));
    let numbered =
        String::from_iter((from + 1..).zip(&before).map(|(number, line)| format!("{number}|{line}\n")));
    let replace = |old: String, new: String, all: bool| json!({"path": path, "old_string": old, "new_string": new, "replace_all": all});
    vec![
        ("write_file", write(path, &marked("", &[&old[..at], added, &old[at + removed..]].concat()))),
        ("patch", replace(marked("", &before), marked("", &after), false)),
        ("patch", replace(marked("", &before), marked("", &after), true)),
        ("patch", replace(numbered, marked("", &after), false)),
        ("patch", json!({"patch": format!("--- a/{path}\n+++ b/{path}\n@@ {numbers} @@\n{hunk}")})),
        ("patch", json!({"path": path, "patch": blocks})),
        ("patch", starred(&format!("*** Update File: {path}\n@@\n{hunk}"))),
        ("patch", starred(&format!("*** Update File: {path}\n*** Move to: moved/{path}\n@@\n{hunk}"))),
    ]
}

#[tokio::test]
async fn every_way_to_edit_keeps_every_other_byte_and_all_that_is_known_of_the_file() {
    let world = World::new().await;
    let mut agent = world.agent_with(world.bare().set("storage.fsync", false)).await;
    for seed in 0..240 {
        let mut random = Rng::with_seed(seed);
        let line = |number: usize, random: &mut Rng| {
            format!(
                "{}{} {number};{}",
                ["", "\t", "  "][random.usize(..3)],
                ["é", "😀", "a|b"][random.usize(..3)],
                ["", " "][random.usize(..2)]
            )
        };
        let old = Vec::from_iter((0..random.usize(3..12)).map(|number| line(number, &mut random)));
        let (style, encoding, is_open) = (random.usize(..3), random.usize(..4), random.bool());
        let endings = Vec::from_iter(
            old.iter().map(|_| ["\n", "\r\n"][if style == 2 { random.usize(..2) } else { style }]),
        );
        let at = random.usize(..=old.len());
        let removed = random.usize(..=(old.len() - at).min(2));
        let added = Vec::from_iter(
            (0..random.usize(usize::from(removed == 0)..3)).map(|it| line(100 + it, &mut random)),
        );
        let render = |lines: &[(&String, &str)]| {
            let text = String::from_iter(lines.iter().flat_map(|(line, ending)| [line.as_str(), ending]));
            encode(if is_open { text.trim_end_matches(['\r', '\n']) } else { &text }, encoding)
        };
        let lines = Vec::from_iter(old.iter().zip(endings.iter().copied()));

        let name = format!("f{seed}");
        let (way, file) = (seed as usize % 8, world.workspace.join(&name));
        world.write(&name, render(&lines));
        set_facts(&file, &mut random);
        let other_name = random.bool().then(|| world.workspace.join(format!("{name}.other")));
        other_name.iter().for_each(|other| fs::hard_link(&file, other).unwrap());
        let link = (way != 7 && random.bool()).then(|| format!("{name}.link"));
        link.iter().for_each(|link| symlink(&name, world.workspace.join(link)).unwrap());
        let (known, path) = (facts(&file), link.as_ref().unwrap_or(&name));

        // A short session keeps each request cheap.
        if way == 0 {
            agent = agent.next_session().await;
        }
        let (tool, arguments) = ways(path, &old, at, removed, &added).swap_remove(way);
        let result = agent.ok(tool, arguments.clone()).await;
        let edited = if way == 7 { world.workspace.join("moved").join(&name) } else { file.clone() };
        let (bytes, case) = (fs::read(&edited).unwrap(), format!("seed {seed}: {arguments}\n{lines:?}"));
        // Among mixed line endings, a new line may have either. So may a last line that had none.
        let is_right = (0..8).any(|choice: usize| {
            let pick = |bit: usize| ["\n", "\r\n"][if style == 2 { (choice >> bit) & 1 } else { style }];
            let mut new = lines.clone();
            if is_open {
                new[old.len() - 1].1 = pick(2);
            }
            new.splice(at..at + removed, added.iter().enumerate().map(|(bit, line)| (line, pick(bit))));
            render(&new) == bytes
        });
        assert!(is_right, "{case}\n{:?}", String::from_utf8_lossy(&bytes));
        assert_eq!(facts(&edited), known, "{case}");
        assert_eq!(file.exists(), way != 7, "{case}");
        assert!(other_name.is_none_or(|other| fs::read(other).unwrap() == bytes), "{case}");
        assert!(link.is_none_or(|link| world.workspace.join(link).is_symlink()), "{case}");
        for (number, line) in (at + 1..).zip(&added) {
            assert_has!(result, &format!("\n{number}|{line}"));
        }
    }
    assert!(tree(&world.workspace).keys().all(|path| !path.to_string_lossy().contains(".sedulo")));
}

#[tokio::test]
async fn the_mark_and_the_line_endings_survive_each_odd_edit() {
    let world = World::new().await;
    let agent = world.agent().await;
    let many = |first: &str, last: &str| {
        format!(
            "{first}\n{}{last}\n",
            String::from_iter((0..3000).map(|it| format!("{it}{}", ["\n", "\r\n"][it % 2])))
        )
    };
    let cases = [
        ("\u{feff}a\r\nb\r\n", write("f", "a\nc\n"), "\u{feff}a\r\nc\r\n"),
        ("\u{feff}a\r\n", write("f", "\u{feff}b\r\nc\n"), "\u{feff}b\r\nc\r\n"),
        ("a\nb\n", write("f", "a\r\nb\r\n"), "a\r\nb\r\n"),
        ("a\nb\n", write("f", "A\nb"), "A\nb\n"),
        ("a\rb\r", write("f", "a\nc\n"), "a\rc\r"),
        ("old", write("f", "new\n"), "new\n"),
        (&many("a", "z"), write("f", &many("A", "Z").replace('\r', "")), &many("A", "Z")),
        ("a\r\nb\nc\r\n", replace("a\nb\nc", "a\nb\nC"), "a\r\nb\nC\r\n"),
        ("a\rb\r", replace("b", "b\nc"), "a\rb\rc\r"),
        ("a\nb", replace("b", "b\n"), "a\nb\n"),
        ("a\n\nb", starred("*** Update File: f\n-b"), "a\n\n"),
        ("\u{feff}a\n", replace("\u{feff}a", "\u{feff}b"), "\u{feff}b\n"),
        (
            "\u{feff}a\r\n",
            json!({"path": "f", "patch": "@@ -1 +1 @@\n-\u{feff}a\r\n+\u{feff}b\r\n"}),
            "\u{feff}b\r\n",
        ),
    ];
    for (before, arguments, after) in cases {
        world.write("f", before);
        let agent = agent.next_session().await;
        agent.ok(if arguments["content"].is_string() { "write_file" } else { "patch" }, arguments).await;
        assert_eq!(world.read("f"), after);
    }
}

#[tokio::test]
async fn a_file_in_an_unknown_encoding_is_shown_with_a_warning_and_is_moved_but_never_edited() {
    let world = World::new().await;
    let agent = world.agent().await;
    let unmarked = Vec::from_iter("tea\n".encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [&unmarked[..], b"\xFF\xFEt\0\0\xD8", b"tea\ncaf\xE9\n"] {
        world.write("f", bytes);
        agent.call("read_file", json!({"path": "f"})).await;
        let edits = [
            ("write_file", write("f", "milk\ncaf\u{fffd}\n")),
            ("write_file", write("f", "milk\ncafé\n")),
            ("patch", replace("t", "m")),
            ("patch", starred("*** Update File: f\n+milk")),
        ];
        for (tool, arguments) in edits {
            assert_has!(agent.refused(tool, arguments).await, "is not UTF-8 text", "terminal");
            assert_eq!(fs::read(world.workspace.join("f")).unwrap(), bytes);
        }
    }
    assert_has!(agent.ok("read_file", json!({"path": "f"})).await, "2|caf\u{fffd}\n[This file is not UTF-8");
    assert_has!(
        agent.refused("write_file", write("copy", "tea\ncaf\u{fffd}\n")).await,
        "line 2",
        "U+FFFD",
        "`f`"
    );
    agent.ok("patch", starred("*** Update File: f\n*** Move to: g")).await;
    assert_eq!(fs::read(world.workspace.join("g")).unwrap(), b"tea\ncaf\xE9\n");
    agent.next_session().await.ok("write_file", write("real", "\u{fffd}")).await;
}

#[tokio::test]
async fn what_the_tools_add_for_display_is_not_written_back() {
    let world = World::new().await;
    let agent = world.agent().await;
    let bare = |page: &str| {
        String::from_iter(page.lines().flat_map(|line| [line.split_once('|').map_or(line, |it| it.1), "\n"]))
    };
    let colours = "red\nlime\nblue\ncyan\ngold\n";
    world.write("f", colours);
    let page = agent.ok("read_file", json!({"path": "f"})).await;
    let part = agent.ok("read_file", json!({"path": "f", "offset": 2, "limit": 2})).await;
    let edits = [
        ("write_file", write("f", &page)),
        ("write_file", write("f", &page.to_uppercase())),
        ("write_file", write("f", &page.replace("2|lime\n", "pink\n"))),
        ("write_file", write("f", "1|pink\n2|red\n3|lime\n4|blue\n5|cyan\n6|gold\n")),
        ("write_file", write("f", &part)),
        ("write_file", write("f", &bare(&part))),
        ("write_file", write("copy", &page)),
        ("patch", replace("lime", "2|pink")),
        ("patch", starred("*** Add File: copy\n+1|red\n+2|lime")),
    ];
    for (tool, arguments) in edits {
        assert_has!(agent.refused(tool, arguments).await, "nothing was changed", "would hold");
        assert_eq!((world.read("f").as_str(), tree(&world.workspace).len()), (colours, 1));
    }

    for text in ["", "1|ann\n2|bob\n", &"word ".repeat(30_000)] {
        world.write("f", text);
        let page = agent.ok("read_file", json!({"path": "f"})).await;
        let content = if text.starts_with('1') { page } else { bare(&page) };
        assert_has!(agent.refused("write_file", write("f", &content)).await, "would hold");
    }
    let excerpt = agent.ok("patch", replace(&"word ".repeat(30_000), &"other ".repeat(100))).await;
    let line = bare(excerpt.lines().last().unwrap());
    assert_has!(agent.refused("write_file", write("f", &line)).await, "a tool's note");
}

#[tokio::test]
async fn real_data_that_looks_like_display_is_written() {
    let world = World::new().await;
    let agent = world.agent().await;
    let cases = [
        ("ann\nbob\n", "7|ann\n31|bob\n"),
        ("", "1|ann\n2|bob\n3|cy\n"),
        ("1|ann\n2|bob\n", "1|ann\n2|eve\n3|cy\n"),
        ("id|name\n", "id|name\n2|bob\n"),
        ("[It goes on at line 3.]\na\n", "[It goes on at line 3.]\nb\n"),
        ("a\n", "assert(\"[... 5 bytes left out ...]\")\nHe said [...]\n"),
    ];
    for (before, after) in cases {
        world.write("f", before);
        agent.ok("read_file", json!({"path": "f"})).await;
        agent.ok("write_file", write("f", after)).await;
        assert_eq!(world.read("f"), after);
    }
    agent.ok("write_file", write("new", "1|ann\n2|bob\n")).await;
}

#[tokio::test]
async fn a_change_that_the_model_has_not_seen_is_not_replaced() {
    let world = World::new().await;
    let agent = world.agent().await;
    let read = async |offset: usize, limit: usize| {
        agent.ok("read_file", json!({"path": "./f", "offset": offset, "limit": limit})).await;
    };
    let assert_stale = async |path: &str| {
        let before = tree(&world.workspace);
        assert_has!(
            agent.refused("write_file", write(path, "lost\n")).await,
            "has changed since",
            "read_file"
        );
        assert_has!(
            agent.refused("patch", starred(&format!("*** Delete File: {path}"))).await,
            "has changed"
        );
        assert_eq!(tree(&world.workspace), before);
    };
    world.write("f", "unread\n");
    agent.ok("write_file", write("f", "a\n")).await;
    agent.ok("patch", replace("a", "b")).await;
    // Saving the same content again changes nothing that could be lost.
    world.write("f", "b\n");
    agent.ok("write_file", write("f", "a\n")).await;

    world.write("f", "a\ntheirs\n");
    assert_stale("f").await;
    agent.ok("patch", replace("a\n", "b\n")).await;
    assert_stale("f").await;
    read(1, 1).await;
    assert_stale("f").await;
    read(2, 1).await;
    agent.ok("write_file", write("f", "c\ntheirs\n")).await;

    agent.ok("terminal", json!({"command": "echo generated >> f"})).await;
    assert_stale("f").await;
    read(1, 9).await;
    world.write("f", "C\ntheirs\ngenerated\n");
    agent.ok("patch", starred("*** Update File: f\n*** Move to: g")).await;
    assert_stale("g").await;
    fs::remove_file(world.workspace.join("g")).unwrap();
    agent.ok("write_file", write("g", "again\n")).await;
}

#[tokio::test]
async fn a_new_process_knows_which_versions_the_model_has_seen() {
    let world = World::new().await;
    ["read", "changed"].iter().for_each(|path| world.write(path, "a\n"));
    let read = |path: &str| Answer::call("read_file", json!({"path": path}));
    let written = |path: &str| Answer::call("write_file", write(path, "new\n"));
    world.server.queue([
        read("read"),
        read("changed"),
        Answer::call("write_file", write("own", "a\n")),
        Answer::text("Read."),
    ]);
    let session = world.run(&["ask", "read", "--json"]).await.exited(0).session();

    world.write("changed", "a\ntheirs\n");
    world.server.queue([written("read"), written("own"), written("changed"), Answer::text("Wrote.")]);
    let ran = world.run(&["ask", "write", "--session", &session, "--json"]).await.exited(0);
    assert_has!(ran.out, "`changed` has changed since");
    assert_eq!(["read", "own", "changed"].map(|path| world.read(path)), ["new\n", "new\n", "a\ntheirs\n"]);
}

#[tokio::test]
async fn an_edit_goes_neither_through_a_hard_link_to_the_outside_nor_half_way_through_a_move() {
    let world = World::new().await;
    world.write("../cache/module", "a\n");
    world.write("own", "a\n");
    fs::hard_link(world.root.join("cache/module"), world.workspace.join("f")).unwrap();
    fs::hard_link(world.workspace.join("own"), world.workspace.join("twin")).unwrap();
    symlink("own", world.workspace.join("link")).unwrap();
    let (agent, before) = (world.agent().await, tree(&world.workspace));
    let cases = [
        (replace("a", "b"), "hard link"),
        (starred("*** Update File: link\n*** Move to: new/link"), "symbolic link"),
        (starred("*** Update File: own\n+b\n*** Update File: twin\n+c"), "`twin` twice"),
    ];
    for (arguments, words) in cases {
        assert_has!(agent.refused("patch", arguments).await, words);
        assert_eq!(tree(&world.workspace), before);
    }
}

#[tokio::test]
async fn a_file_does_not_inherit_its_folders_access_list_when_it_is_edited() {
    let world = World::new().await;
    world.write("f", "a\n");
    let _ = setxattr(&world.workspace, "system.posix_acl_default", &access_list(), XattrFlags::empty());
    let known = facts(&world.workspace.join("f"));
    world.agent().await.ok("patch", replace("a", "b")).await;
    assert_eq!(facts(&world.workspace.join("f")), known);
}

/// Scripts a patch of several files, which ends with the file `last`.
fn patch_several(world: &World) {
    ["first", "gone", "linked"].iter().for_each(|path| world.write(path, "a\n"));
    fs::hard_link(world.workspace.join("linked"), world.workspace.join("twin")).unwrap();
    let updates =
        ["first", "linked", "last"].map(|path| format!("*** Update File: {path}\n+more")).join("\n");
    let patch = starred(&format!("*** Delete File: gone\n*** Add File: new/deep/file\n+new\n{updates}"));
    world.server.queue([Answer::call("patch", patch), Answer::text("Tried.")]);
}

#[tokio::test]
async fn a_disk_that_fills_within_a_patch_leaves_every_file_as_it_was() {
    for is_linked in [false, true] {
        let world = World::on(None).await;
        // Bash's limit counts KiB, so this file has no room for another line.
        world.write("last", format!("{}\n", "x".repeat(1023)).repeat(2000));
        if is_linked {
            fs::hard_link(world.workspace.join("last"), world.workspace.join("last too")).unwrap();
        }
        patch_several(&world);
        let before = tree(&world.workspace);
        let limited = r#"trap '' XFSZ; ulimit -f 2000; exec "$0" ask patch --json"#;
        let ran = Ran::of(world.program("bash").args(["-c", limited, env!("CARGO_BIN_EXE_sedulo")]))
            .await
            .exited(0);
        assert_has!(ran.only("tool_finished"), "cannot write `last`", "Nothing was changed");
        assert!(tree(&world.workspace) == before);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs strace"]
async fn a_patch_whose_last_rename_fails_is_taken_back() {
    let world = World::on(None).await;
    world.write("last", "a\n");
    patch_several(&world);
    let before = tree(&world.workspace);
    let mut command =
        world.under_strace("inject=?renameat,renameat2:error=ENOSPC:when=3", &["ask", "patch", "--json"]);
    let ran = Ran::of(&mut command).await.exited(0);
    assert_has!(ran.only("tool_finished"), "cannot write `last`", "No space", "Nothing was changed");
    assert_eq!(tree(&world.workspace), before);
}

#[tokio::test]
async fn a_result_shows_a_bounded_number_of_changed_lines() {
    let world = World::new().await;
    let agent = world.agent().await;
    world.write("f", "a\nb\nc\nd\ne\nf\n");
    assert_eq!(
        agent.ok("write_file", write("f", "A\nb\nc\nd\ne\n")).await,
        "Wrote 10 bytes to f. It now reads:\n1|A\n2|b\n...\n5|e"
    );
    world.write("f", "x\n1\n2\n3\n".repeat(1000));
    let all = json!({"path": "f", "old_string": "x", "new_string": "y\nz", "replace_all": true});
    let result = agent.ok("patch", all).await;
    assert_has!(result, "Replaced 1000 matches", "5|3\n6|y\n7|z\n8|1\n", "[It goes on at line");
    assert!(result.lines().count() < 25, "{result}");
}

#[tokio::test]
async fn a_models_shorthand_for_a_files_text_is_refused() {
    let old = "function f() {\n  const a = 1;\n  return a;\n}\n";
    let cases = [
        ("f.js", "function f() {\n  // ... rest of the code unchanged ...\n}\n", Some("a comment in place")),
        ("f.js", "```js\nfunction f() {}\n```\n", Some("code fence")),
        ("f.js", r"function f() {\n  const a = 2;\n  return a;\n}\n", Some("real line breaks")),
        ("f.js", r"export const lines = 'a\nb\nc';", None),
        ("f.js", "function f() {\n  // The rest of the work is lazy...\n}\n", None),
        ("f.md", "```js\nfunction f() {}\n```\n", None),
    ];
    for (path, content, cause) in cases {
        let world = World::new().await;
        world.write(path, old);
        let result =
            world.call("patch", json!({"path": path, "old_string": old, "new_string": content})).await;
        assert_eq!((result.failed, world.read(path) == old), (cause.is_some(), cause.is_some()), "{content}");
        assert_has!(result.text, cause.unwrap_or("Replaced"));
    }
}
