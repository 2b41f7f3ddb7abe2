//! Each rule is shown to refuse a small source tree that breaks it, and to accept a similar one that does not.

use std::collections::BTreeMap;

use super::violations;

/// A small tree that keeps every rule. A test adds files to it, or replaces some.
const SOUND_TREE: &[(&str, &str)] = &[
    ("lib.rs", "pub use api::Runtime; pub use base::error::Error;"),
    ("base/mod.rs", ""),
    ("base/error.rs", "pub struct Error;"),
    ("learning/mod.rs", "pub(crate) use skills::Skill;"),
    ("learning/skills/mod.rs", "pub struct Skill;"),
    ("library/mod.rs", "pub struct Library;"),
    ("actors/mod.rs", "pub(crate) use curator::Curator;"),
    ("actors/shared/messages.rs", "#[derive(actix::Message)] pub struct Ask;"),
    ("actors/main_agent/mod.rs", "impl Handler<Ask> for MainAgent {}"),
    ("actors/goal_judge/mod.rs", "impl actix::Handler<Ask> for GoalJudge {}"),
    ("actors/review_agent/mod.rs", "impl Handler<Ask> for ReviewAgent {}"),
    ("actors/curator/mod.rs", "impl Handler<Ask> for Curator {}"),
    ("actors/memory_store.rs", "use crate::library::Library; impl Handler<Ask> for MemoryStore {}"),
    ("actors/skill_store/mod.rs", "pub struct SkillStore;"),
    ("actors/skill_store/edit.rs", "use crate::library::Library; impl Handler<Ask> for super::SkillStore {}"),
    (
        "actors/system.rs",
        "use super::{curator::Curator, main_agent::MainAgent}; use crate::library::Library;",
    ),
    ("api/mod.rs", "use crate::actors::{shared::messages::Ask, system}; pub struct Runtime;"),
    ("bin/sedulo/main.rs", "fn main() { dispatch::run() }"),
    ("bin/sedulo/dispatch.rs", "pub fn run() { crate::commands::run() }"),
    ("bin/sedulo/commands/mod.rs", "use crate::{load, server};"),
    ("bin/sedulo/load/mod.rs", "use sedulo::Runtime;"),
    ("bin/sedulo/server/mod.rs", "use axum::Router;"),
];

fn violations_with(files: &[(&str, &str)]) -> Vec<String> {
    violations(BTreeMap::from_iter(SOUND_TREE.iter().chain(files).copied()))
}

#[track_caller]
fn assert_refused(path: &str, text: &str, reason: &str) {
    let found = violations_with(&[(path, text)]);
    let is_expected = |violation: &String| violation.starts_with(path) && violation.contains(reason);
    assert!(found.iter().any(is_expected), "{text}: {found:#?}");
}

#[track_caller]
fn assert_accepted(path: &str, text: &str) {
    assert_eq!(violations_with(&[(path, text)]), [""; 0], "{text}");
}

#[test]
fn a_file_in_no_layer_is_refused() {
    for path in ["helpers.rs", "baseline/mod.rs", "actors/seventh.rs", "bin/sedulo/util.rs", "bin/other.rs"] {
        assert_refused(path, "", "in no layer");
    }
    assert_accepted("base/helpers.rs", "");
}

#[test]
fn an_import_from_a_higher_layer_is_refused_however_it_is_written() {
    for text in [
        "use crate::api::Runtime;",
        "use crate::{base::error::Error, api::{self as handles}};",
        "use super::super::api::Runtime;",
        "use self::super::super::api::*;",
        "use crate::Runtime;",
        "pub(crate) use crate::api::Runtime;",
        "fn f() { crate::api::Runtime::new(); }",
        "fn f(_: Vec<super::super::Runtime>) {}",
        "fn f() { println!(\"{}\", crate::api::NAME); }",
        "macro_rules! m { () => { $crate::api::Runtime } }",
        "mod tests { use super::super::super::api::Runtime; }",
        "struct S { #[serde(with = \"crate::api::format\")] field: u8 }",
    ] {
        assert_refused("goal/a.rs", text, "imports api, which is in a higher layer");
    }
}

#[test]
fn imports_from_lower_layers_and_mentions_in_comments_are_accepted() {
    for text in [
        "use crate::{Error, base::error}; use super::super::base::error::Error as Again;",
        "/// See [`crate::api::Runtime`].\nfn f() -> &'static str { \"use crate::api;\" } // crate::api::Runtime",
        "mod tests { use super::*; }",
        "#[path = \"absent.rs\"] mod feature;",
        "pub(in crate::goal) fn f<'a>(text: &'a str) -> impl Sized + use<'a> { text }",
    ] {
        assert_accepted("goal/a.rs", text);
    }
}

#[test]
fn the_subfolders_of_learning_have_an_order_that_a_reexport_does_not_hide() {
    for text in [
        "use crate::learning::Skill;",
        "use super::*; fn f(_: skills::Skill) {}",
        "use crate::learning; fn f(_: learning::skills::Skill) {}",
    ] {
        assert_refused(
            "learning/changes/mod.rs",
            text,
            "imports learning/skills, which is in a higher layer",
        );
        assert_accepted("learning/reviews/mod.rs", text);
    }
    assert_refused("learning/mod.rs", "fn f(_: skills::Skill) {}", "higher layer");
}

#[test]
fn the_front_ends_have_layers_too() {
    assert_refused("bin/sedulo/common/mod.rs", "use crate::server::App;", "higher layer");
    assert_refused("bin/sedulo/server/a.rs", "use crate::commands::run;", "higher layer");
    assert_refused("bin/sedulo/commands/a.rs", "use crate::dispatch::Other;", "higher layer");
    assert_refused("bin/sedulo/server/a.rs", "use crate::load::Report;", "neither of the two");
    assert_refused("bin/sedulo/load/a.rs", "use super::super::server::App;", "neither of the two");
    assert_refused("bin/sedulo/main.rs", "fn main() { commands::run() }", "only args.rs and dispatch.rs");
}

#[test]
fn what_cannot_be_classified_is_refused() {
    for text in [
        "use crate::unknown::Thing;",
        "use crate::actors::Unknown;",
        "use crate::*;",
        "use super::super::super::Thing;",
        "use one::A as two; use two::B as one;",
        "macro_rules! m { ($name:ident) => { use crate::$name; } }",
        "#[path = \"../api/mod.rs\"] mod hidden;",
        "include!(\"../api/mod.rs\");",
        "extern crate self as own;",
        "fn unclosed( {",
    ] {
        assert_refused("tools/a.rs", text, "cannot be classified");
    }
}

#[test]
fn an_actor_may_be_imported_only_by_the_system() {
    for text in ["use crate::actors::curator::Curator;", "use crate::actors::Curator;"] {
        assert_refused("actors/goal_judge/a.rs", text, "imports actors/curator, but neither of the two");
        assert_refused("actors/shared/a.rs", text, "imports actors/curator, which is in a higher layer");
        assert_refused("api/a.rs", text, "the API may import only actors/shared and actors/system");
        assert_accepted("actors/curator/a.rs", text);
    }
    assert_refused("actors/curator/a.rs", "use crate::actors::system::start;", "higher layer");
}

#[test]
fn shared_code_may_not_hold_an_actors_address() {
    for text in ["struct S<A>(actix::Addr<A>);", "use actix::{Addr as Handle};", "type T<A> = WeakAddr<A>;"] {
        assert_refused("actors/shared/a.rs", text, "names `Addr`");
        assert_accepted("actors/curator/a.rs", text);
    }
    assert_accepted("actors/shared/a.rs", "struct S(Recipient<Ask>, SocketAddr);");
}

#[test]
fn a_message_may_be_declared_only_in_the_messages_file() {
    for text in [
        "#[derive(Debug, Message)] struct Go;",
        "#[derive(actix::Message)] struct Go;",
        "impl actix::Message for Go { type Result = (); }",
    ] {
        assert_refused("actors/curator/a.rs", text, "declares a message outside");
        assert_accepted("actors/shared/messages.rs", text);
    }
    assert_accepted("actors/curator/a.rs", "impl From<Message> for Go {} impl Debug for Message {}");
}

#[test]
fn an_actor_that_handles_no_message_is_refused() {
    let text = "impl Actor for ReviewAgent {} impl Handler<Ask> for Supervisor {}";
    assert_eq!(
        violations_with(&[("actors/review_agent/mod.rs", text)]),
        ["actors/review_agent: `ReviewAgent` has no `impl Handler`"]
    );
}

#[test]
fn among_the_actors_and_the_api_only_the_stores_and_the_system_may_name_the_library() {
    for path in ["actors/shared/a.rs", "actors/curator/a.rs", "api/a.rs"] {
        assert_refused(path, "use crate::library::{Library as Files};", "names `Library`");
        assert_accepted(path, "use crate::library::LibraryError;");
    }
}

#[test]
fn a_restricted_crate_may_be_named_only_in_its_own_folder() {
    for (text, name, own, other) in [
        ("use actix::Actor;", "actix", "actors/curator/a.rs", "api/a.rs"),
        ("fn f(_: ::rusqlite::Connection) {}", "rusqlite", "storage/a.rs", "library/a.rs"),
        ("use {tokio_postgres as pg};", "tokio_postgres", "storage/a.rs", "actors/shared/a.rs"),
        ("#[axum::debug_handler] fn f() {}", "axum", "bin/sedulo/server/a.rs", "bin/sedulo/load/a.rs"),
    ] {
        assert_refused(other, text, &format!("it names `{name}`"));
        assert_accepted(own, text);
    }
}

#[test]
fn a_pure_folder_may_not_name_files_tokio_or_the_present_time() {
    for (text, name) in [
        ("use std::{fmt, fs};", "std::fs"),
        ("fn f() { std::fs::read(\"a\"); }", "std::fs"),
        ("async fn f() { tokio::select! {} }", "tokio"),
        ("fn f() { jiff::Timestamp::now(); }", "Timestamp::now"),
        ("use jiff::Timestamp as Time; fn f() { Time::now(); }", "Timestamp::now"),
    ] {
        for path in ["transcript/a.rs", "goal/a.rs", "journal/a.rs", "learning/skills/a.rs"] {
            assert_refused(path, text, &format!("a pure folder names `{name}`"));
        }
        assert_accepted("storage/a.rs", text);
    }
}

#[test]
fn sibling_subfolders_may_not_form_a_circle() {
    let chain = [
        ("library/one/mod.rs", "use super::two::Two;"),
        ("library/two/mod.rs", "use crate::library::three::Three;"),
        ("library/three/mod.rs", "pub struct Three;"),
    ];
    assert_eq!(violations_with(&chain), [""; 0]);
    assert_eq!(
        violations_with(&[&chain[..], &[("library/three/back.rs", "use super::super::one::One;")]].concat()),
        [
            "library/one/mod.rs: library/one imports library/two, as part of a circle",
            "library/three/back.rs: library/three imports library/one, as part of a circle",
            "library/two/mod.rs: library/two imports library/three, as part of a circle",
        ]
    );
    let files_of_one_folder = [("library/a.rs", "use super::b::B;"), ("library/b.rs", "use super::a::A;")];
    assert_eq!(violations_with(&files_of_one_folder), [""; 0]);
}
