//! Makes the tables of settings in the manual from the types, and tests that the manual is up to date.

use serde_json::Value;

use super::Settings;

const HEADING: &str = "## Every key\n";

/// A default value as the manual shows it.
fn shown(default: &Value) -> String {
    match default {
        Value::Null => String::new(),
        Value::String(text) => format!("`{text}`"),
        Value::Array(items) => Vec::from_iter(items.iter().map(shown)).join(", "),
        other => other.to_string().trim_end_matches(".0").to_owned(),
    }
}

/// The keys of a section in the order of their declaration, each with its default and its schema. A field that serde
/// skips has no default, and is left out because it is not a setting.
fn keys<'a>(defaults: &'a Value, schema: &'a Value) -> Vec<(&'a str, &'a Value, &'a Value)> {
    let names =
        schema["keys"].as_array().expect("`section!` lists the keys").iter().filter_map(Value::as_str);
    names.filter_map(|name| Some((name, defaults.get(name)?, &schema["properties"][name]))).collect()
}

fn tables() -> String {
    let generator =
        schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = generator.into_generator().into_root_schema_for::<Settings>().to_value();
    let (defaults, mut tables) = (serde_json::to_value(Settings::default()).unwrap(), String::new());
    for (section, defaults, schema) in keys(&defaults, &schema) {
        tables += &format!("\n| `{section}.` | Default | Meaning |\n|---|---|---|\n");
        let mut add_row = |key: &str, default: &str, schema: &Value| {
            let meaning = schema["description"].as_str();
            let meaning =
                meaning.unwrap_or_else(|| panic!("`{section}.{key}` needs a doc comment")).replace('\n', " ");
            tables += &format!("| `{key}` | {default} | {} |\n", meaning.trim_end_matches('.'));
        };
        for (key, default, own) in keys(defaults, schema) {
            match default.as_object() {
                Some(_) if section == "auxiliary" => add_row(&format!("{key}.*"), "as `model.*`", own),
                Some(table) if table.is_empty() => add_row(key, "", own),
                Some(_) => {
                    for (inner, default, own) in keys(default, own) {
                        add_row(&format!("{key}.{inner}"), &shown(default), own);
                    }
                }
                None => add_row(key, &shown(default), own),
            }
        }
    }
    tables
}

#[test]
fn the_manual_gives_every_key_as_the_types_do() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md");
    let page = std::fs::read_to_string(path).unwrap();
    let expected = format!("{}{HEADING}{}", page.split_once(HEADING).unwrap().0, tables());
    if std::env::var("INSTA_UPDATE").is_ok_and(|when| when == "always") {
        return std::fs::write(path, expected).unwrap();
    }
    assert!(page == expected, "docs/settings.md is out of date; run this test with INSTA_UPDATE=always");
}
