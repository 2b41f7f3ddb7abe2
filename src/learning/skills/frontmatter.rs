//! Reads the frontmatter of a `SKILL.md` leniently, and writes it in the strict form that the Agent Skills validator
//! accepts.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::OnceLock;

use serde_json::Value;

use super::hints::SkillTerms;
use super::names;
use super::yaml::as_written as yaml;
use crate::base::text::{one_line, remedy_for_pasted};
use crate::learning::hygiene;

const MAX_DESCRIPTION: usize = 1024;
const MAX_COMPATIBILITY: usize = 500;
const MAX_NAME: usize = 128;
const MAX_HEAD_BYTES: usize = 256 << 10;
/// Headings after this many are not noted, since forks compare them with one another.
const MAX_HEADINGS: usize = 1000;
const MAX_WARNINGS: usize = 10;
const MANUAL_KEY: &str = "disable-model-invocation";
/// Other agents obey these keys. Here the settings alone decide which model works and which programs run.
const IGNORED_KEYS: [&str; 4] = ["hooks", "model", "effort", "disallowed-tools"];

const EXAMPLE: &str = "---\nname: NAME\ndescription: What it does and when to use it.\n---\n\nThe steps.";

/// A `SKILL.md`, split into its frontmatter and its body.
pub(crate) struct Document<'a> {
    keys: BTreeMap<String, Value>,
    /// The text between the two `---` lines, if the file has frontmatter.
    pub(crate) head: Option<&'a str>,
    pub(crate) body: &'a str,
    warnings: Vec<String>,
}

/// The facts from a `SKILL.md` that the catalog needs.
#[derive(Clone, Debug)]
pub(crate) struct Heading {
    pub(crate) name: String,
    pub(crate) description: String,
    /// Whether only the user may start the skill, so that the model is not offered it.
    pub(crate) is_manual: bool,
    pub(crate) sections: Vec<String>,
    pub(crate) warnings: Vec<String>,
    terms: OnceLock<SkillTerms>,
}

impl Heading {
    pub(crate) fn terms(&self) -> &SkillTerms {
        self.terms.get_or_init(|| SkillTerms::of(&self.name, &self.description))
    }
}

impl<'a> Document<'a> {
    /// Splits the text into frontmatter and body. It fails only if a line that encloses the frontmatter is missing
    /// or mistyped, and the error gives the line.
    pub(crate) fn parse(text: &'a str) -> Result<Self, String> {
        let is_fence = |line: &str| line.trim_end() == "---";
        let start = text.trim_start_matches(|c: char| c.is_whitespace() || "\u{200B}\u{FEFF}".contains(c));
        let opening = text[..text.len() - start.len()].matches('\n').count() + 1;
        let first_line = start.lines().next().unwrap_or_default().trim_end();
        if first_line.contains(['–', '—']) && first_line.chars().all(|c| "-–—".contains(c)) {
            return Err(format!(
                "line {opening} has a long dash; put three hyphens before and after the frontmatter"
            ));
        }
        let Some((_, rest)) = start.split_once('\n').or(Some((start, ""))).filter(|(line, _)| is_fence(line))
        else {
            return Ok(Self { keys: BTreeMap::new(), head: None, body: text, warnings: Vec::new() });
        };
        let mut length = 0;
        let closing = rest.split_inclusive('\n').find(|line| {
            length += line.len();
            is_fence(line) || line.trim_end() == "..."
        });
        let closing = closing.filter(|_| length <= MAX_HEAD_BYTES).ok_or_else(|| {
            format!(
                "line {opening} opens the frontmatter and nothing closes it; add a line of `---` after it"
            )
        })?;
        let (head, mut warnings) = (&rest[..length - closing.len()], Vec::new());
        let whole =
            yaml(head).filter(|keys| ["name", "description"].iter().all(|key| is_text(keys.get(*key))));
        let whole = whole.filter(|_| {
            !head.lines().any(|line| line.strip_prefix("description:").is_some_and(has_number_sign))
        });
        let keys = whole.unwrap_or_else(|| key_by_key(head, opening + 1, &mut warnings));
        Ok(Self { keys, head: Some(head), body: &rest[length..], warnings })
    }

    fn text_of(&self, key: &str) -> Option<String> {
        let text = self.keys.get(key).map(|value| one_line(&flat(value, ", "), usize::MAX));
        text.filter(|text| !text.is_empty())
    }

    /// Returns a key that the Agent Skills format does not define. [`Document::canonical`] moves those to `metadata`.
    pub(super) fn option(&self, key: &str) -> Option<String> {
        let own = self.keys.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value);
        let value = own.or_else(|| self.keys.get("metadata")?.get(key))?;
        Some(one_line(&flat(value, ", "), MAX_DESCRIPTION)).filter(|text| !text.is_empty())
    }

    pub(super) fn flag(&self, key: &str) -> Option<bool> {
        match self.option(key)?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    pub(crate) fn name(&self) -> Option<String> {
        self.text_of("name")
    }

    pub(crate) fn description(&self) -> Option<String> {
        self.text_of("description")
    }

    /// Returns the body's Markdown headings in lower case. A `#` line within a code fence is not a heading.
    pub(crate) fn headings(&self) -> Vec<String> {
        let (mut fence, mut headings) = (None::<&str>, Vec::new());
        for line in self.body.lines() {
            if headings.len() == MAX_HEADINGS {
                break;
            }
            let text = line.trim();
            let marks = ['`', '~']
                .into_iter()
                .map(|mark| &text[..text.len() - text.trim_start_matches(mark).len()])
                .find(|run| run.len() >= 3);
            let title = text.trim_start_matches('#');
            match (fence, marks) {
                (Some(open), Some(close)) if close.starts_with(open) && close == text => fence = None,
                (None, Some(open)) if !text[open.len()..].contains('`') => fence = Some(open),
                (None, _)
                    if (1..=6).contains(&(text.len() - title.len()))
                        && title.starts_with([' ', '\t'])
                        && !line.starts_with("    ") =>
                {
                    headings.push(one_line(title, 200).to_lowercase());
                }
                _ => {}
            }
        }
        headings
    }

    pub(crate) fn has_body(&self) -> bool {
        !self.body.trim().is_empty()
    }

    /// Extracts the facts for the catalog. A missing name is taken from `folder`, and a missing description from the
    /// body's first line. Anything unusual adds a warning.
    pub(crate) fn heading(mut self, folder: &str) -> Result<Heading, String> {
        let mut warnings =
            Vec::from_iter(self.warnings.drain(..).take(MAX_WARNINGS).map(|it| one_line(&it, 200)));
        let name = match self.name().map(|name| hygiene::strip(&name)) {
            Some(name) if (1..=MAX_NAME).contains(&name.chars().count()) => name,
            _ => {
                warnings.push("it has no usable `name`, so its folder's name is used; add one".to_owned());
                one_line(&hygiene::strip(folder), MAX_NAME)
            }
        };
        if name != folder {
            warnings.push(format!(
                "its name `{name}` is not its folder's name; sedulo loads it by either name, but other programs may not"
            ));
        }
        if let Err(rule) = names::check(&name) {
            warnings.push(format!("sedulo loads it, but for other programs {rule}"));
        }
        let description = match self.description() {
            Some(description) => description,
            None => {
                warnings.push("it has no `description`, so its first line is used; add one".to_owned());
                let mut lines = self.body.lines().map(|line| line.trim_start_matches('#').trim());
                let first = lines.find(|line| !line.is_empty());
                one_line(
                    first.ok_or("line 1: it has no description and no text; write them, or remove it")?,
                    200,
                )
            }
        };
        if description.chars().count() > MAX_DESCRIPTION {
            warnings.push(format!("its description is cut at {MAX_DESCRIPTION} characters; shorten it"));
        }
        let when = self.option("when_to_use").or_else(|| self.option("when-to-use"));
        let paths = self.option("paths").map(|paths| format!("For work on {paths}."));
        let description = Vec::from_iter([Some(description), when, paths].into_iter().flatten()).join(" ");
        let description = one_line(&hygiene::strip(&description), MAX_DESCRIPTION);
        let ignored = IGNORED_KEYS.iter().filter(|key| self.keys.contains_key(**key));
        warnings.extend(ignored.map(|key| format!("its `{key}` has no effect in sedulo")));
        // A value that cannot be read keeps the skill from the model, since that is why people write this key.
        let is_unclear = self.option(MANUAL_KEY).is_some() && self.flag(MANUAL_KEY).is_none();
        warnings.extend(
            is_unclear.then(|| format!("its `{MANUAL_KEY}` is taken to be true; write true or false")),
        );
        let is_manual = is_unclear || self.flag(MANUAL_KEY) == Some(true);
        Ok(Heading {
            name,
            description,
            is_manual,
            sections: self.headings(),
            warnings,
            terms: Default::default(),
        })
    }

    /// Returns the file in the strict Agent Skills format. Keys that the format does not define are moved into
    /// `metadata`.
    pub(crate) fn canonical(&self, name: &str) -> Result<String, String> {
        let incomplete = |what: &str| format!("SKILL.md has no {what}. Write it like this:\n{EXAMPLE}");
        let description = self.description().ok_or_else(|| incomplete("`description` in its frontmatter"))?;
        if !self.has_body() {
            return Err(incomplete("text after its frontmatter"));
        }
        let mut head = format!("---\nname: {}\n", scalar(name));
        let mut metadata = BTreeMap::new();
        let mut add = |key: &str, text: &str, limit: usize| {
            if text.chars().count() > limit {
                return Err(format!("`{key}` is over its limit of {limit} characters; shorten it"));
            }
            // The parsed value is checked too, because a YAML escape can produce a hidden character that the raw text
            // lacks.
            hygiene::check(text).map_err(|cause| format!("in `{key}`, {cause}"))?;
            writeln!(head, "{key}: {}", scalar(text)).map_err(|cause| cause.to_string())
        };
        add("description", &description, MAX_DESCRIPTION)?;
        for (key, value) in &self.keys {
            match key.as_str() {
                "name" | "description" => {}
                _ if flat(value, "").is_empty() => {}
                "license" | "allowed-tools" => add(key, &flat(value, " "), usize::MAX)?,
                "compatibility" => add(key, &flat(value, ", "), MAX_COMPATIBILITY)?,
                "metadata" if value.is_object() => flatten("", value, &mut metadata),
                _ => flatten(key, value, &mut metadata),
            }
        }
        head += if metadata.is_empty() { "" } else { "metadata:\n" };
        head.extend(metadata.iter().map(|(key, value)| format!("  {}: {}\n", scalar(key), scalar(value))));
        Ok(format!("{head}---\n\n{}\n", self.body.trim_start_matches('\n').trim_end()))
    }
}

/// Whether an unquoted value has text such as `fixes #12`. YAML would read `#12` as a comment, which the writer did
/// not mean.
fn has_number_sign(source: &str) -> bool {
    !source.trim_start().starts_with(['"', '\'', '>', '|'])
        && source.split(" #").skip(1).any(|rest| rest.starts_with(char::is_alphanumeric))
}

fn is_text(value: Option<&Value>) -> bool {
    value.is_none_or(|value| value.is_string() || value.is_null())
}

/// Parses each top-level key separately, so that invalid YAML in one does not lose the others. An invalid value is
/// read as plain text.
fn key_by_key(head: &str, first_line: usize, warnings: &mut Vec<String>) -> BTreeMap<String, Value> {
    let indent =
        head.lines().find(|line| !line.trim().is_empty()).map_or(0, |l| l.len() - l.trim_start().len());
    let mut chunks: Vec<(usize, &str, String)> = Vec::new();
    for (number, line) in (first_line..).zip(head.lines()) {
        let line =
            line.get(..indent).filter(|start| start.trim().is_empty()).map_or(line, |_| &line[indent..]);
        let is_key =
            |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        match (line.split_once(':').filter(|(key, _)| is_key(key.trim_end())), chunks.last_mut()) {
            (Some((key, value)), _) => chunks.push((number, key.trim_end(), format!("{value}\n"))),
            (None, Some((.., value))) => value.extend([line, "\n"]),
            (None, None) => {}
        }
    }
    let mut keys = BTreeMap::new();
    for (line, key, source) in chunks {
        let parsed = yaml(&format!("value:{source}")).and_then(|mut keys| keys.remove("value"));
        let wants_text = matches!(key, "name" | "description");
        if parsed.is_none() {
            let remedy = remedy_for_pasted(&source).unwrap_or_else(|| "quote it".to_owned());
            warnings
                .push(format!("line {line}: `{key}` is not valid YAML and is read as plain text; {remedy}"));
        }
        let value = parsed
            .filter(|value| !wants_text || (is_text(Some(value)) && !has_number_sign(&source)))
            .unwrap_or_else(|| {
                let text = one_line(source.trim_start().trim_start_matches(['>', '|']), usize::MAX);
                let unquoted =
                    ['"', '\''].iter().find_map(|&mark| text.strip_prefix(mark)?.strip_suffix(mark));
                unquoted.unwrap_or(&text).into()
            });
        if keys.contains_key(key) {
            warnings.push(format!("line {line}: `{key}` is set again, and the first one counts; remove one"));
        }
        keys.entry(key.to_owned()).or_insert(value);
    }
    keys
}

fn flat(value: &Value, separator: &str) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => {
            items.iter().map(|item| flat(item, separator)).collect::<Vec<_>>().join(separator)
        }
        other => other.to_string(),
    }
}

/// Adds a value to `metadata`, which may only map text to text. Nested keys are joined with dots.
fn flatten(key: &str, value: &Value, into: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(inner) => {
            let dot = if key.is_empty() { "" } else { "." };
            inner.iter().for_each(|(name, value)| flatten(&format!("{key}{dot}{name}"), value, into));
        }
        _ => drop(into.insert(one_line(&hygiene::strip(key), 200), hygiene::strip(&flat(value, ", ")))),
    }
}

/// Writes text as a YAML scalar that every parser reads back as the same text.
fn scalar(text: &str) -> String {
    const SPECIAL: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_alphanumeric() || " -_.,;()/'".contains(c))
        && !text.ends_with(' ')
        && !text.contains("---")
        && !SPECIAL.contains(&text.to_lowercase().as_str());
    if is_plain {
        return text.to_owned();
    }
    // The reference validator ends the frontmatter at any `---`, even within quotes.
    Value::from(text).to_string().replace("---", r"-\x2d\x2d")
}
