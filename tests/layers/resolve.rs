//! Finds the files that a written path leads to, by following `crate`, `super`, imported names and re-exports.

use std::collections::BTreeMap;

use super::source::{Mention, Source, is_ours};

/// The most imports to follow for one path. The limit ends the search when imports refer to each other.
const MAX_STEPS: usize = 16;

/// All the files, by their module paths.
pub struct Tree(BTreeMap<Vec<String>, Source>);

pub struct Destination<'a> {
    /// The path of the item where it is defined. For an item of another crate, it starts with that crate's name.
    pub path: Vec<String>,
    /// Our files that the path depends on: the one that defines the item, and any that passes it on from outside its
    /// own folder.
    pub files: Vec<&'a Source>,
}

impl Tree {
    pub fn new(sources: impl Iterator<Item = Source>) -> Self {
        Self(sources.map(|source| (source.module.clone(), source)).collect())
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.0.values()
    }

    /// Follows a path to its definition. Gives `None` if the path leaves the crate's root or never ends.
    pub fn follow(&self, source: &Source, mention: &Mention) -> Option<Destination<'_>> {
        let (mut path, mut files) = (self.full_path(source, mention, MAX_STEPS)?, Vec::new());
        for _ in 0..MAX_STEPS {
            if !is_ours(&path) {
                return Some(Destination { path, files });
            }
            let file = (1..=path.len()).rev().find_map(|length| self.0.get(&path[..length]))?;
            let rest = &path[file.module.len()..];
            let Some(import) = rest.first().and_then(|name| import_of(file, name, &file.module)) else {
                files.push(file);
                // A glob import brings in the module's children too, and any of them may then be used.
                if mention.is_glob() && file.path != source.path {
                    files.extend(
                        self.sources().filter(|child| child.module[..child.module.len() - 1] == path),
                    );
                }
                return Some(Destination { path, files });
            };
            let next = [&self.full_path(file, import, MAX_STEPS)?, &rest[1..]].concat();
            files.extend((!next.starts_with(&file.module)).then_some(file));
            path = next;
        }
        None
    }

    /// Rewrites a path so that it starts at the root of a crate.
    fn full_path(&self, source: &Source, mention: &Mention, steps_left: usize) -> Option<Vec<String>> {
        let Mention { scope, segments, .. } = mention;
        let (first, rest) = segments.split_first()?;
        match first.as_str() {
            "crate" => Some([&scope[..1], rest].concat()),
            "self" | "super" => {
                let segments = if first == "self" { rest } else { segments };
                let levels = segments.iter().take_while(|segment| *segment == "super").count();
                (levels < scope.len()).then(|| [&scope[..scope.len() - levels], &segments[levels..]].concat())
            }
            _ if self.0.contains_key(&[scope, &segments[..1]].concat()) => {
                Some([&scope[..], segments].concat())
            }
            // An import such as `use name::name` starts at a crate, and does not refer to itself.
            _ => match import_of(source, first, scope).filter(|import| import.segments[0] != *first) {
                Some(import) => {
                    Some([&self.full_path(source, import, steps_left.checked_sub(1)?)?, rest].concat())
                }
                None => Some(segments.clone()),
            },
        }
    }

    /// Gives the two folders with one parent that hold these two files, if there are such folders.
    pub fn sibling_folders(&self, one: &Source, other: &Source) -> Option<(String, String)> {
        let shared = one.path.split('/').zip(other.path.split('/')).take_while(|(a, b)| a == b).count();
        let folder = |source: &Source| {
            let parts = Vec::from_iter(source.path.split('/'));
            let place = parts.get(..=shared)?.join("/").trim_end_matches(".rs").to_owned();
            let inside = format!("{place}/");
            self.sources().any(|source| source.path.starts_with(&inside)).then_some(place)
        };
        Some((folder(one)?, folder(other)?)).filter(|(one, other)| one != other)
    }
}

/// Finds the `use` item that gives `name` its meaning in `scope`. The innermost module's import wins.
fn import_of<'a>(source: &'a Source, name: &str, scope: &[String]) -> Option<&'a Mention> {
    let imports = source.mentions.iter().filter(|mention| mention.imported_as.as_deref() == Some(name));
    imports.filter(|import| scope.starts_with(&import.scope)).max_by_key(|import| import.scope.len())
}
