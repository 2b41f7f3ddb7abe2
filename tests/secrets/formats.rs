//! Tests the secrets that are recognised by their format alone.

use proptest::prelude::*;
use sedulo::{EventKind, Redactor};
use serde_json::json;

use super::{MARKER, PASSWORD, assert_hides, assert_not_stored, private_key, token};
use crate::support::{Answer, World, assert_has, drain, soon};

#[test]
fn well_known_tokens_are_masked_whole() {
    let starts = [
        "ghp_",
        "github_pat_11A_",
        "glpat-",
        "xoxb-1234-5678-",
        "sk_live_",
        "sk-",
        "sk-proj-",
        "sk-ant-api03-",
        "npm_",
        "pypi-AgEI",
        "AIza",
        "hf_",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.",
    ];
    let redactor = Redactor::default();
    for token in starts.map(|start| token(start, 36)).into_iter().chain([format!("AKIA{}", "Q7".repeat(8))]) {
        let marker = redactor.redact(&token);
        assert!(marker.starts_with(MARKER) && marker.ends_with(']'), "{token}: {marker}");
        for (before, after) in [("use ", "."), ("\"a\\n", "\""), ("\x1b[31m", "\x1b[0m"), ("?t%3D", "&é")] {
            assert_eq!(
                redactor.redact(format!("{before}{token}{after}")),
                format!("{before}{marker}{after}")
            );
        }
    }
    let in_json = redactor.redact(json!({"private_key": private_key()}).to_string());
    assert_eq!(in_json.matches(&format!("\\n{MARKER}")).count(), 4, "{in_json}");
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "commit 3f786850e387550fdab836ed7e6dc881de23001b and 123e4567-e89b-12d3-a456-426614174000",
        "pip install sk-learn-and-some-other-packages; task-0123456789abcdef0123",
        "npm_config_registry hf_hub_download ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx ASIA_PACIFIC",
        "postgres://user:password@host/db https://${USER}:${TOKEN}@host ssh://git@host:22/a",
        "http://localhost:8080?to=ann@example.com docker://app:latest@sha256:0123",
        "if line == \"-----BEGIN PRIVATE KEY-----\" { return parse_private_key(line); }",
        "API_KEY=your-key-goes-here\nTOKEN=$(cat token)\nMAX_TOKENS=4096\nSECRET_KEY=os.environ['K1']\n",
    ] {
        assert_eq!(Redactor::default().redact(text), text);
    }
}

proptest! {
    #[test]
    fn a_marker_is_never_masked_again(
        text in "(ghp_|sk-|://|-----BEGIN PRIVATE KEY-----|TOKEN=|Zq7Wm2Xk9Rv4Tb8N|[é:@\\\\\n\" .]){0,12}"
    ) {
        let redactor = Redactor::default();
        let once = redactor.redact(text);
        let twice = redactor.redact(&once);
        for marker in once.split_inclusive(']').filter_map(|part| part.find(MARKER).map(|at| &part[at..])) {
            prop_assert!(twice.contains(marker), "{once} became {twice}");
        }
    }
}

#[tokio::test]
async fn tokens_in_a_message_and_in_a_streamed_answer_are_masked() {
    let (world, github, key) = (World::new().await, token("ghp_", 36), private_key());
    let answer = format!("Use {github}, https://ann:{PASSWORD}@host/é or\n{key}with {github}");
    let pieces = answer.chars().map(|character| json!({"content": character}));
    world.server.queue([Answer::unfinished(pieces).finish("stop")]);
    let session = world.session().await;
    let mut events = session.events();
    let turn = soon(session.ask(format!("my token is {github}"))).await.unwrap();

    let text = |event| if let EventKind::Text { text, .. } = event { Some(text) } else { None };
    assert_eq!(drain(&mut events).into_iter().filter_map(text).collect::<String>(), turn.text);
    let secrets = [&github, PASSWORD, key.lines().nth(2).unwrap()];
    assert_hides(&turn.text, &secrets);
    assert_has!(turn.text, "]@host/é or\n");
    assert_has!(world.server.seen("main")[0].last_text(), &format!("my token is {MARKER}"));
    assert_not_stored(&world, &secrets);
}

#[tokio::test]
async fn the_model_can_write_a_token_that_it_made_up() {
    let (world, content) = (World::new().await, format!("FAKE = '{}'\n", token("ghp_", 36)));
    world.agent().await.ok("write_file", json!({"path": "test_login.py", "content": content})).await;
    assert_eq!(world.read("test_login.py"), content);
}
