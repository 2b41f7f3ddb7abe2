//! Reads the rules and variables of a Makefile. A justfile is close enough to be read in the same way.

use std::collections::BTreeMap;

use crate::goal::audit::source::code_lines;

const MAX_INCLUDES: usize = 16;
/// How many variables are expanded in one line, and how long the line may grow.
const MAX_EXPANSIONS: usize = 64;
const MAX_LINE_BYTES: usize = 16 << 10;
/// How many of the targets on one line get its rule.
const MAX_TARGETS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Makefile {
    pub(super) first_target: Option<String>,
    pub(super) rules: BTreeMap<String, Rule>,
    variables: BTreeMap<String, String>,
    includes: usize,
}

#[derive(Debug, Default)]
pub(super) struct Rule {
    pub(super) prerequisites: Vec<String>,
    pub(super) recipe: Vec<String>,
}

impl Makefile {
    pub(super) fn new(text: &str, include: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut makefile = Self::default();
        makefile.variables.insert("MAKE".to_owned(), "make".to_owned());
        makefile.read(text, include);
        makefile
    }

    fn read(&mut self, text: &str, include: &dyn Fn(&str) -> Option<String>) {
        let mut targets: Vec<String> = Vec::new();
        for line in code_lines(&text.replace("\\\r\n", " ").replace("\\\n", " ")) {
            let assignment =
                line.split_once('=').filter(|(name, _)| !name.trim_end_matches(':').contains(':'));
            if line.starts_with([' ', '\t']) && !targets.is_empty() {
                self.add(&targets, "", Some(line));
            } else if let Some((name, value)) = assignment {
                targets.clear();
                self.assign(name, value.split('#').next().unwrap_or(value).trim());
            } else if let Some(names) = line.trim_start_matches('-').strip_prefix("include ") {
                for name in names.split_whitespace() {
                    self.includes += 1;
                    if let Some(text) = (self.includes <= MAX_INCLUDES).then(|| include(name)).flatten() {
                        self.read(&text, include);
                    }
                }
            } else if let Some((names, rest)) = line.split_once(':') {
                targets =
                    self.expand(names).split_whitespace().take(MAX_TARGETS).map(str::to_owned).collect();
                if self.first_target.is_none() {
                    self.first_target = targets.iter().find(|name| !name.starts_with(['.', '%'])).cloned();
                }
                let (needs, recipe) =
                    rest.split_once(';').map_or((rest, None), |(needs, recipe)| (needs, Some(recipe)));
                self.add(&targets, needs.split('#').next().unwrap_or(needs), recipe);
            }
        }
    }

    fn assign(&mut self, left: &str, value: &str) {
        let name = left.trim_end_matches([':', '?', '+']).split_whitespace().last().unwrap_or_default();
        let old = self.variables.entry(name.to_owned()).or_default();
        if left.ends_with('+') {
            old.push(' ');
            old.push_str(value);
        } else if !left.ends_with('?') || old.is_empty() {
            *old = value.to_owned();
        }
    }

    fn add(&mut self, targets: &[String], prerequisites: &str, line: Option<&str>) {
        let prerequisites = self.expand(prerequisites);
        for target in targets {
            let rule = self.rules.entry(target.clone()).or_default();
            rule.prerequisites.extend(prerequisites.split_whitespace().map(str::to_owned));
            rule.recipe.extend(line.map(|line| line.trim().trim_start_matches('@').to_owned()));
        }
    }

    /// Fills in the variables that the file sets. Any other becomes empty.
    pub(super) fn expand(&self, line: &str) -> String {
        let mut line = line.to_owned();
        for _ in 0..MAX_EXPANSIONS {
            let Some(start) = line.rfind("$(").max(line.rfind("${")).filter(|_| line.len() < MAX_LINE_BYTES)
            else {
                break;
            };
            let Some(length) = line[start..].find([')', '}']) else { break };
            let value = self.variables.get(&line[start + 2..start + length]).map_or("", String::as_str);
            line.replace_range(start..=start + length, value);
        }
        line.replace("$$", "$")
    }

    /// Whether the file keeps every recipe from running, or from failing.
    pub(super) fn disables_recipes(&self) -> bool {
        let value = |name: &str| self.variables.get(name).map(|value| self.expand(value));
        let flags = ["-i", "i", "-n", "n", "-t", "--ignore-errors", "--dry-run", "--just-print", "--touch"];
        self.rules.contains_key(".IGNORE")
            || value("SHELL")
                .is_some_and(|shell| !shell.is_empty() && !shell.split(' ').any(|word| word.ends_with("sh")))
            || value("MAKEFLAGS").is_some_and(|set| set.split(' ').any(|flag| flags.contains(&flag)))
    }
}
