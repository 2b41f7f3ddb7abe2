//! Tests files as editors save them: each gives the result of a clean one, or a message that names the cause.

use serde_json::json;

use crate::support::{Answer, World, assert_has, skill_text};

const RICH_TEXT: &str = r"{\rtf1\ansi Be brief.}";

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

async fn answering() -> World {
    let world = World::on(None).await;
    world.server.always(|_| Answer::text("{}"));
    world
}

#[tokio::test]
async fn settings_under_a_mistaken_name_stop_the_start() {
    for name in ["config.toml.txt", "Config.toml", "config.yaml.rtf"] {
        let world = answering().await;
        world.put(name, "[approvals]\nask = ['terminal']");
        let ran = world.run(&["ask", "hi"]).await;
        // On a disk that ignores letter case, the second name is the right one.
        if !world.home.join("config.toml").exists() {
            assert_has!(ran.exited(2).err, name, "rename it to config.");
        }
    }
}

#[tokio::test]
async fn instructions_that_are_not_used_are_named() {
    for (name, text, warning) in [
        ("AGENTS.md.txt", "Be brief.", "rename it to AGENTS.md"),
        ("CLAUDE.md.rtf", RICH_TEXT, "rename it to CLAUDE.md"),
        ("CLAUDE.md", RICH_TEXT, "save it as plain text"),
        ("CLAUDE.md", r"See @docs\style.md", "there is no such file"),
        ("../home/profiles/default/AGENT.md.txt", "Be brief.", "rename it to AGENT.md"),
        #[cfg(feature = "mcp")]
        (".mcp.json.txt", "{}", "rename it to .mcp.json"),
        #[cfg(feature = "mcp")]
        (".mcp.json", "{“mcpServers”: {}}", "curly quotes"),
    ] {
        let world = answering().await;
        world.write(name, text);
        assert_has!(world.run(&["ask", "hi"]).await.exited(0).err, warning);
        assert!(!world.server.seen("main")[0].body.contains("Be brief."), "{name}");
    }
}

#[tokio::test]
async fn an_import_in_curly_quotes_is_followed() {
    let world = answering().await;
    world.write("CLAUDE.md", "See “@style.md”.");
    world.write("style.md", "Be brief.");
    world.run(&["ask", "hi"]).await.exited(0);
    assert_has!(world.server.seen("main")[0].body, "Be brief.");
}

#[tokio::test]
async fn a_skill_for_the_user_alone_is_never_offered() {
    let world = answering().await;
    let with = |line: &str| format!("---\nname: ship\ndescription: Ships it.\n{line}\n---\nPush.");
    let clean = with("disable-model-invocation: true");
    let texts = [
        with("disable-model-invocation: “true”"),
        with("Disable-Model-Invocation: true"),
        format!("\u{200B}{clean}"),
        clean.replace("---", "—"),
    ];
    for (text, is_offered) in texts.into_iter().map(|text| (text, false)).chain([(with(""), true)]) {
        world.put("skills/ship/SKILL.md", &text);
        world.run(&["ask", "hi"]).await.exited(0);
        assert_eq!(world.server.seen("main").pop().unwrap().body.contains("ship:"), is_offered, "{text}");
    }
    world.put("skills/other/SKILL.md.txt", skill_text("other", "Other.", "Wait."));
    assert_has!(world.run(&["skills", "check"]).await.out, "rename it to SKILL.md");
}

#[tokio::test]
async fn pasted_characters_in_cases_are_named() {
    let world = answering().await;
    for (line, remedy) in [
        ("check = “false”", "curly quotes"),
        ("check\u{a0}= 'false'", "U+00A0"),
        ("check = 'false'\n\x1a", "U+001A"),
        ("check = 'test –f done'", "long dash"),
        ("check = 'grep -q ‘ok’ done'", "curly quotes"),
    ] {
        world.write("cases.toml", format!("[[case]]\ngoal = 'Go'\n{line}"));
        let ran = world.run(&["eval", "--cases", "cases.toml", "--max-turns", "1"]).await;
        assert_has!(ran.err + &ran.out, remedy);
    }
}

#[tokio::test]
async fn a_schema_may_be_in_utf_16() {
    let world = answering().await;
    world.write("schema.json", utf16(r#"{"type": "object"}"#));
    assert_eq!(world.run(&["ask", "hi", "--schema", "schema.json"]).await.exited(0).json(), json!({}));
}
