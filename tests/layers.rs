//! Checks that the source tree keeps to the layers that ARCHITECTURE.md describes.
//!
//! This file holds the rules. `layers/source.rs` reads one file, `layers/resolve.rs` finds the files that a path leads
//! to, and `layers/examples.rs` shows each rule refusing a small source tree.

mod examples;
mod resolve;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use resolve::{Destination, Tree};
use source::{Mention, Source};

/// The layers from the bottom up, as paths in `src/` with no `.rs`. A file belongs to the longest entry that covers
/// it. It may import its own entry and those of earlier rows, but no other entry of its own row.
const LAYERS: &[&[&str]] = &[
    &["base"],
    &["platform"],
    &["transcript"],
    &["goal"],
    &["journal"],
    &["learning"],
    &["learning/changes"],
    &["learning/trials"],
    &["learning/skills"],
    &["learning/reviews"],
    &["learning/curation"],
    &["events"],
    &["config"],
    &["prompts"],
    &["storage"],
    &["model"],
    &["workspace"],
    &["library"],
    &["tools"],
    &["actors/mod"],
    &["actors/shared"],
    &ACTOR_LAYERS,
    &["actors/system"],
    &["api"],
    &["fuzzing"],
    &["lib"],
    &["bin/sedulo/common"],
    &["bin/sedulo/acp", "bin/sedulo/load", "bin/sedulo/server"],
    &["bin/sedulo/commands"],
    &["bin/sedulo/args"],
    &["bin/sedulo/dispatch"],
    &["bin/sedulo/main"],
];

const ACTOR_LAYERS: [&str; 6] = [
    "actors/main_agent",
    "actors/goal_judge",
    "actors/review_agent",
    "actors/curator",
    "actors/memory_store",
    "actors/skill_store",
];

/// The actors' types, in the order of `ACTOR_LAYERS`.
const ACTOR_TYPES: [&str; 6] =
    ["MainAgent", "GoalJudge", "ReviewAgent", "Curator", "MemoryStore", "SkillStore"];

/// These files only declare and re-export modules, so an import that ends in one of them names nothing we can place.
const INDEX_FILES: [&str; 2] = ["lib.rs", "actors/mod.rs"];

const MESSAGES_FILE: &str = "actors/shared/messages.rs";

/// Within `actors/` and `api/`, only these may name the type `Library`.
const LIBRARY_OWNERS: [&str; 3] = ["actors/memory_store", "actors/skill_store", "actors/system"];

/// Each of these crates may be named in one folder only.
const RESTRICTED_CRATES: [(&str, &str); 5] = [
    ("agent_client_protocol", "bin/sedulo/acp"),
    ("actix", "actors"),
    ("rusqlite", "storage"),
    ("tokio_postgres", "storage"),
    ("axum", "bin/sedulo/server"),
];

/// These folders do no input or output, and are given the time by their callers.
const PURE_FOLDERS: [&str; 4] = ["transcript", "goal", "journal", "learning"];

/// A pure folder may name no path that contains one of these.
const IMPURE_PATHS: [&str; 9] = [
    "std::fs",
    "std::net",
    "std::process",
    "tokio",
    "tokio_util",
    "Timestamp::now",
    "Zoned::now",
    "Instant::now",
    "SystemTime::now",
];

#[test]
fn the_source_tree_keeps_to_its_layers() {
    let files = crate::support::tree(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let sources = files
        .iter()
        .filter(|(path, _)| path.extension().is_some_and(|extension| extension == "rs"))
        .map(|(path, (_, bytes))| (path.to_str().unwrap(), str::from_utf8(bytes).unwrap()));
    let found = violations(sources);
    assert!(found.is_empty(), "{} violations:\n{}", found.len(), found.join("\n"));
}

/// Describes each way in which these files break the rules. A file is given as its path in `src/` and its text.
fn violations<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let tree = Tree::new(files.into_iter().map(|(path, text)| Source::read(path, text)));
    let (mut found, mut folder_imports) = (BTreeSet::new(), FolderImports::new());
    for source in tree.sources() {
        let mut problems = file_problems(source);
        for mention in &source.mentions {
            let Some(destination) = tree.follow(source, mention) else {
                problems.push(unclassified(mention));
                continue;
            };
            problems.extend(name_problems(source, &destination.path));
            problems.extend(import_problems(source, mention, &destination));
            for target in destination.files {
                if let Some(folders) = tree.sibling_folders(source, target) {
                    folder_imports.entry(folders).or_insert(&source.path);
                }
            }
        }
        found.extend(problems.into_iter().map(|problem| format!("{}: {problem}", source.path)));
    }
    found.extend(actors_without_a_handler(&tree));
    found.extend(circles(&folder_imports));
    Vec::from_iter(found)
}

#[derive(Clone, Copy, PartialEq)]
struct Layer {
    name: &'static str,
    /// The row in `LAYERS`.
    height: usize,
}

fn layer_of(source: &Source) -> Option<Layer> {
    let rows = LAYERS.iter().enumerate();
    let layers = rows.flat_map(|(height, row)| row.iter().map(move |name| Layer { name, height }));
    layers.filter(|layer| source.is_in(layer.name)).max_by_key(|layer| layer.name.len())
}

/// Applies the rules that need no more than the file itself.
fn file_problems(source: &Source) -> Vec<String> {
    let names = |word: &str| source.identifiers.contains(word);
    let may_name_library = !(source.is_in("actors") || source.is_in("api"))
        || LIBRARY_OWNERS.iter().any(|owner| source.is_in(owner));
    let rules = [
        (layer_of(source).is_none(), "it is in no layer"),
        (
            source.is_in("actors/shared") && (names("Addr") || names("WeakAddr")),
            "shared code names `Addr`; hold a `Recipient` instead",
        ),
        (
            source.declares_message && source.path != MESSAGES_FILE,
            "it declares a message outside actors/shared/messages.rs",
        ),
        (names("Library") && !may_name_library, "it names `Library`; send a message to a store instead"),
    ];
    let broken = rules.into_iter().filter(|(is_broken, _)| *is_broken).map(|(_, rule)| rule.to_owned());
    broken.chain(source.unreadable.iter().map(|what| format!("{what} cannot be classified"))).collect()
}

/// Applies the rules about other crates and the standard library to one full path.
fn name_problems(source: &Source, path: &[String]) -> Vec<String> {
    let mut problems = Vec::new();
    for (name, folder) in RESTRICTED_CRATES {
        if path[0] == name && !source.is_in(folder) {
            problems.push(format!("it names `{name}`, which only {folder} may name"));
        }
    }
    if PURE_FOLDERS.iter().any(|folder| source.is_in(folder)) {
        let path = format!("::{}::", path.join("::"));
        let named = IMPURE_PATHS.iter().filter(|impure| path.contains(&format!("::{impure}::")));
        problems.extend(named.map(|impure| format!("a pure folder names `{impure}`")));
    }
    problems
}

/// Applies the rules about the direction of imports to one mention.
fn import_problems(source: &Source, mention: &Mention, to: &Destination) -> Vec<String> {
    let mut problems = Vec::new();
    for target in to.files.iter().filter(|target| target.path != source.path) {
        if INDEX_FILES.contains(&target.path.as_str()) {
            problems.push(unclassified(mention));
            continue;
        }
        let (Some(own), Some(other)) = (layer_of(source), layer_of(target)) else { continue };
        let reexports_child = mention.is_reexport && target.module.starts_with(&source.module);
        if own == other || reexports_child {
            continue;
        }
        let reason = if other.height > own.height {
            "which is in a higher layer"
        } else if other.height == own.height {
            "but neither of the two may import the other"
        } else if own.name == "api" && ACTOR_LAYERS.contains(&other.name) {
            "but the API may import only actors/shared and actors/system"
        } else if other.name == "bin/sedulo/commands" && own.name == "bin/sedulo/main" {
            "which only args.rs and dispatch.rs may import"
        } else {
            continue;
        };
        problems.push(format!("`{mention}` imports {}, {reason}", other.name));
    }
    problems
}

fn unclassified(mention: &Mention) -> String {
    format!("the import `{mention}` cannot be classified")
}

fn actors_without_a_handler(tree: &Tree) -> Vec<String> {
    let has_handler = |layer, actor: &str| {
        tree.sources().any(|source| source.is_in(layer) && source.handler_types.contains(actor))
    };
    let actors = ACTOR_LAYERS.into_iter().zip(ACTOR_TYPES);
    let lacking = actors.filter(|(layer, actor)| !has_handler(layer, actor));
    lacking.map(|(layer, actor)| format!("{layer}: `{actor}` has no `impl Handler`")).collect()
}

/// For each folder that imports a sibling folder, the two folders and the first file that does so.
type FolderImports<'a> = BTreeMap<(String, String), &'a str>;

/// Reports each import between sibling folders from which other such imports lead back to its start.
fn circles(imports: &FolderImports) -> Vec<String> {
    let leads_to = |start: &String, end: &String| {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(folder) = pending.pop() {
            let next = imports.keys().filter(|(from, _)| from == folder).map(|(_, to)| to);
            pending.extend(next.filter(|to| reached.insert(*to)));
        }
        reached.contains(end)
    };
    let circular = imports.iter().filter(|((from, to), _)| leads_to(to, from));
    circular.map(|((from, to), file)| format!("{file}: {from} imports {to}, as part of a circle")).collect()
}
