//! Imports point one way, as in ARCHITECTURE.md.

use std::path::Path;

use crate::support::tree;

/// From the bottom up. A module may import from its own layer and those before it.
const LAYERS: [&str; 4] = [
    "clock edit error goal id learning text timeout transcript",
    "config event library model prompts secrets stats storage subscription tools workspace",
    "actors",
    "builder housekeeping profile runtime session table",
];

/// The crates that only these modules may name.
const KEPT_IN: [(&str, &str); 4] =
    [("actix", "actors"), ("rusqlite", "storage"), ("tokio_postgres", "storage"), ("axum", "server")];

#[test]
fn no_module_imports_from_above_or_names_a_crate_that_is_not_its_own() {
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.split(' ').any(|name| name == module));
    let sources = tree(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    for (path, (_, bytes)) in sources.iter().filter(|(path, _)| path.extension().is_some_and(|it| it == "rs"))
    {
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let text = String::from_iter(
            str::from_utf8(bytes).unwrap().lines().filter(|line| !line.trim().starts_with("//")),
        );
        for (name, owner) in KEPT_IN {
            assert!(module == owner || !text.contains(&format!("{name}::")), "{path:?} names {name}");
        }
        if ["cli", "fuzzing", "lib", "load", "main", "server"].contains(&module) {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for imported in text.split("crate::").skip(1).filter_map(|rest| rest.split("::").next()) {
            assert!(layer(imported) <= Some(own), "{path:?} imports {imported}");
        }
    }
}
