//! Reads one Rust file, and collects what the layer rules need to know about it.
//!
//! It walks the file's tokens, so it sees inside macros and attributes, and is not misled by comments or text.

use std::collections::BTreeSet;
use std::fmt;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::{ItemUse, UseTree};

/// The first segment of every module path in the library. No crate can have this name.
const LIBRARY_ROOT: &str = "(library)";
/// The first segment of every module path in the binary.
const BINARY_ROOT: &str = "(binary)";

#[derive(Default)]
pub struct Source {
    /// The file's path in `src/`.
    pub path: String,
    /// The file's module path, which starts with the root of its crate.
    pub module: Vec<String>,
    pub mentions: Vec<Mention>,
    pub identifiers: BTreeSet<String>,
    /// Whether the file derives or implements actix's `Message`.
    pub declares_message: bool,
    /// The types for which the file implements `Handler`.
    pub handler_types: BTreeSet<String>,
    /// Descriptions of the constructs that could hide an import from this reader.
    pub unreadable: Vec<String>,
}

/// A path as it is written, either in a `use` item or in the middle of code.
pub struct Mention {
    /// The module in which the path is written. It may be an inline module of the file.
    pub scope: Vec<String>,
    pub segments: Vec<String>,
    /// The name that a `use` item gives to the path, or `*` for a glob import.
    pub imported_as: Option<String>,
    /// Whether the `use` item has any kind of `pub`.
    pub is_reexport: bool,
}

impl Mention {
    pub fn is_glob(&self) -> bool {
        self.imported_as.as_deref() == Some("*")
    }
}

impl fmt::Display for Mention {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", self.segments.join("::"), if self.is_glob() { "::*" } else { "" })
    }
}

impl Source {
    pub fn read(path: &str, text: &str) -> Self {
        let module = module_of(path);
        let mut source = Self { path: path.to_owned(), module: module.clone(), ..Self::default() };
        source.read_text(text, &module);
        source
    }

    /// Whether this file is `place`, or lies in the folder `place`. The place is written with no `.rs`.
    pub fn is_in(&self, place: &str) -> bool {
        self.path.strip_prefix(place).is_some_and(|rest| rest == ".rs" || rest.starts_with('/'))
    }

    fn read_text(&mut self, text: &str, scope: &[String]) {
        match text.parse() {
            Ok(tokens) => self.read_tokens(tokens, scope),
            Err(_) => self.unreadable.push("text that is not Rust".to_owned()),
        }
    }

    fn read_tokens(&mut self, stream: TokenStream, scope: &[String]) {
        let tokens = Vec::from_iter(stream);
        // A group gets an empty word, because printing its whole content at every depth would be slow.
        let words = Vec::from_iter(tokens.iter().map(|token| match token {
            TokenTree::Group(_) => String::new(),
            token => token.to_string(),
        }));
        let words = Vec::from_iter(words.iter().map(String::as_str));
        // The tokens before this index are part of a path or a `use` item that has been read.
        let mut unread = 0;
        for (index, token) in tokens.iter().enumerate() {
            let (before, rest) = words.split_at(index);
            if let TokenTree::Ident(name) = token {
                self.identifiers.insert(name.to_string());
            }
            match (token, rest) {
                (_, ["Message", "for", ..]) => self.declares_message = true,
                (_, ["impl", header @ ..]) => self.handler_types.extend(handler_type(header)),
                (_, ["extern", "crate", ..]) => self.unreadable.push("`extern crate`".to_owned()),
                (_, ["include", "!", ..]) => self.unreadable.push("`include!`".to_owned()),
                _ if index < unread => {}
                // `use<…>` lists the lifetimes of an opaque type, and imports nothing.
                (_, ["use", next, ..]) if *next != "<" => {
                    let length = rest.iter().position(|word| *word == ";").map_or(rest.len(), |end| end + 1);
                    let is_reexport = matches!(before, [.., "pub"] | [.., "pub", ""]);
                    self.read_use(&tokens[index..index + length], scope, is_reexport);
                    unread = index + length;
                }
                (TokenTree::Ident(_), [_, ":", ":", ..]) => {
                    let segments = path_at(&tokens[index..], rest);
                    unread = index + 3 * segments.len() - 2;
                    let scope = scope.to_vec();
                    self.mentions.push(Mention { scope, segments, imported_as: None, is_reexport: false });
                }
                (TokenTree::Group(group), _) => self.read_group(group, before, scope),
                // Attributes such as `#[serde(with = "crate::a::b")]` hold a path in a string.
                (_, [text, ..]) if text.starts_with("\"crate::") || text.starts_with("\"super::") => {
                    self.read_text(text.trim_matches('"'), scope);
                }
                _ => {}
            }
        }
    }

    /// Reads the tokens between a pair of brackets. `before` holds the words that lead up to them.
    fn read_group(&mut self, group: &proc_macro2::Group, before: &[&str], scope: &[String]) {
        let begins_with = |word| group.stream().into_iter().next().is_some_and(|it| it.to_string() == word);
        match before {
            [.., "mod", name] if group.delimiter() == Delimiter::Brace => {
                return self.read_tokens(group.stream(), &[scope, &[(*name).to_owned()]].concat());
            }
            // `pub(in crate::a)` says who may see an item, and imports nothing.
            [.., "pub"] if begins_with("in") => return,
            // A module whose file is in another folder would be put in the wrong layer.
            [.., "#"] if begins_with("path") && group.to_string().contains('/') => {
                self.unreadable.push("a `#[path]` that leaves the folder".to_owned());
            }
            [.., "derive"] => {
                self.declares_message |= group.stream().into_iter().any(|it| it.to_string() == "Message");
            }
            _ => {}
        }
        self.read_tokens(group.stream(), scope);
    }

    fn read_use(&mut self, tokens: &[TokenTree], scope: &[String], is_reexport: bool) {
        let tokens = TokenStream::from_iter(tokens.iter().cloned());
        let Ok(item) = syn::parse2::<ItemUse>(tokens.clone()) else {
            return self.unreadable.push(format!("`{tokens}`"));
        };
        for (segments, name) in flatten(&item.tree, &[]) {
            self.identifiers.extend(segments.iter().cloned());
            let scope = scope.to_vec();
            self.mentions.push(Mention { scope, segments, imported_as: Some(name), is_reexport });
        }
    }
}

/// Whether a full path names something in the library or the binary, and not in another crate.
pub fn is_ours(path: &[String]) -> bool {
    path[0] == LIBRARY_ROOT || path[0] == BINARY_ROOT
}

fn module_of(path: &str) -> Vec<String> {
    let (root, inner) =
        path.strip_prefix("bin/sedulo/").map_or((LIBRARY_ROOT, path), |inner| (BINARY_ROOT, inner));
    let stem = inner.trim_end_matches(".rs").trim_end_matches("/mod");
    let names = stem.split('/').filter(|_| !["lib", "main"].contains(&stem));
    [root].into_iter().chain(names).map(str::to_owned).collect()
}

/// Gives the segments of the path that starts at the first token. `words` holds the text of each token.
fn path_at(tokens: &[TokenTree], words: &[&str]) -> Vec<String> {
    let mut last = 0;
    while words[last + 1..].starts_with(&[":", ":"])
        && matches!(tokens.get(last + 3), Some(TokenTree::Ident(_)))
    {
        last += 3;
    }
    words[..=last].iter().step_by(3).map(|word| (*word).to_owned()).collect()
}

/// Gives `Type` if the words after an `impl` read `Handler<…> for Type`.
fn handler_type(words: &[&str]) -> Option<String> {
    let keyword = words.iter().position(|word| ["for", "impl", "fn", ";"].contains(word))?;
    let is_handler = words[keyword] == "for" && words[..keyword].windows(2).any(|it| it == ["Handler", "<"]);
    let is_after_path = |word: &&&str| ["", "<", "where"].contains(word);
    let name = words[keyword + 1..].iter().take_while(|word| !is_after_path(word)).last()?;
    is_handler.then(|| (*name).to_owned())
}

/// Turns `a::{b, c as d}` into the paths `a::b` and `a::c`, each with the name under which it is imported.
fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(Vec<String>, String)> {
    let extended = |name: &syn::Ident| match name.to_string() {
        name if name == "self" && !prefix.is_empty() => prefix.to_vec(),
        name => [prefix, &[name]].concat(),
    };
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &extended(&path.ident)),
        UseTree::Name(name) => {
            let path = extended(&name.ident);
            vec![(path.clone(), path[path.len() - 1].clone())]
        }
        UseTree::Rename(rename) => vec![(extended(&rename.ident), rename.rename.to_string())],
        UseTree::Glob(_) => vec![(prefix.to_vec(), "*".to_owned())],
        UseTree::Group(group) => group.items.iter().flat_map(|item| flatten(item, prefix)).collect(),
    }
}
