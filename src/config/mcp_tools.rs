//! The user's choice among the tools of one MCP server.

use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Deserializer, de};

/// With no `include`, every tool is chosen that `exclude` does not match.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a section with `include` or `exclude`")]
pub(crate) struct ToolChoice {
    include: Option<Patterns>,
    exclude: Option<Patterns>,
}

/// Names of tools, in which `*` stands for any text.
#[derive(Clone)]
struct Patterns(Vec<GlobMatcher>);

impl ToolChoice {
    pub(super) fn is_given(&self) -> bool {
        self.include.is_some() || self.exclude.is_some()
    }

    /// Whether the tool with these names is chosen.
    pub(crate) fn allows(&self, names: [&str; 2]) -> bool {
        let fits = |list: &Patterns| list.0.iter().any(|it| names.iter().any(|name| it.is_match(name)));
        self.include.as_ref().is_none_or(fits) && !self.exclude.as_ref().is_some_and(fits)
    }

    /// Whether `include` spells out one of these names.
    pub(crate) fn names(&self, names: [&str; 2]) -> bool {
        self.include.iter().flat_map(Patterns::written).any(|written| names.contains(&written))
    }

    /// The entries that match none of the names.
    pub(crate) fn unmatched<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Vec<&str> {
        let all = self.include.iter().chain(&self.exclude).flat_map(|list| &list.0);
        all.filter(|it| !names.clone().any(|name| it.is_match(name))).map(|it| it.glob().glob()).collect()
    }
}

impl Patterns {
    fn written(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|pattern| pattern.glob().glob())
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.written().eq(other.written())
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written: Vec<String> = super::lists::list(deserializer)?;
        let patterns = written.iter().map(|text| Glob::new(text).map(|glob| glob.compile_matcher()));
        patterns.collect::<Result<_, _>>().map(Self).map_err(de::Error::custom)
    }
}
