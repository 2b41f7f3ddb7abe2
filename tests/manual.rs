//! All the Rust code in the README and under `docs/` is compiled.
//!
//! Rustdoc does the compiling, for the pages that `src/lib.rs` includes. These tests check that it misses nothing.

use std::path::Path;

use crate::support::tree;

/// Describes each way in which a page's code would escape the compiler. `lib` is the text of `src/lib.rs`.
fn problems(path: &str, page: &str, lib: &str) -> Vec<String> {
    let include = format!("#[doc = include_str!(\"../{path}\")]");
    let is_included = lib.lines().any(|line| line.trim() == include);
    let (mut found, mut open_fence) = (Vec::new(), None);
    for (number, line) in (1..).zip(page.lines().map(str::trim)) {
        let tag = line.trim_start_matches(['`', '~']);
        let fence = &line[..line.len() - tag.len()];
        if let Some(opening) = open_fence {
            open_fence = (!tag.is_empty() || !fence.starts_with(opening)).then_some(opening);
        } else if fence.len() >= 3 {
            open_fence = Some(fence);
            let language = tag.trim().split([',', ' ']).next().unwrap_or_default().to_lowercase();
            let problem = match language.as_str() {
                "" => "the code block needs a language, because rustdoc takes a block with none for Rust",
                "rust" | "rs" if !["rust", "rust,no_run"].contains(&tag) => "tag it `rust` or `rust,no_run`",
                "rust" if !is_included => "add this page to the module `manual` in src/lib.rs",
                _ => continue,
            };
            found.push(format!("{path}:{number}: {problem}"));
        }
    }
    found
}

#[test]
fn every_page_with_rust_code_is_compiled() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path: &str| std::fs::read_to_string(root.join(path)).unwrap();
    let docs = tree(&root.join("docs")).into_keys().map(|path| format!("docs/{}", path.display()));
    let pages = Vec::from_iter(docs.filter(|path| path.ends_with(".md")).chain(["README.md".to_owned()]));
    assert!(pages.len() > 1, "no page was found under docs/");
    let lib = read("src/lib.rs");
    assert_eq!(Vec::from_iter(pages.iter().flat_map(|path| problems(path, &read(path), &lib))), [""; 0]);
}

#[test]
fn code_that_would_not_be_compiled_is_reported() {
    let lib = "    #[doc = include_str!(\"../docs/a.md\")]\n// #[doc = include_str!(\"../docs/b.md\")]";
    let page = "````text\n```\n````\n```rust,no_run\nfn main() {}\n```";
    assert_eq!(problems("docs/a.md", page, lib), [""; 0]);
    assert_eq!(
        problems("docs/b.md", page, lib),
        ["docs/b.md:4: add this page to the module `manual` in src/lib.rs"]
    );
    for tag in ["", "rust,ignore", "rs"] {
        assert_eq!(problems("docs/a.md", &format!("```{tag}\nfn main() {{}}\n```"), lib).len(), 1, "{tag}");
    }
}
