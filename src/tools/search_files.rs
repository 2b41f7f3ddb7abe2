//! The tool `search_files`, which searches the workspace's files by content or by name.

use std::path::Path;

use globset::{Glob, GlobMatcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::text_page::LineEnds;
use super::{Tool, ToolContext, ToolError};
use crate::base::secrets::is_env_file;
use crate::base::text::clip;
use crate::workspace::MAX_FILE_BYTES;

const MAX_LINE_BYTES: usize = 400;
const MAX_CONTEXT_LINES: usize = 20;
/// A session searches only one file of this size at a time.
const LARGE_FILE_BYTES: u64 = 4 << 20;

pub(super) struct SearchFiles;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// A regex; for target files, a glob such as *.py
    pattern: String,
    target: Option<Target>,
    /// The folder or file to search
    path: Option<String>,
    /// Only such files, as in *.py
    file_glob: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
    output_mode: Option<OutputMode>,
    /// Lines around each match
    context: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Target {
    Content,
    Files,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    Content,
    FilesOnly,
    Count,
}

impl Tool for SearchFiles {
    const NAME: &str = "search_files";
    const DESCRIPTION: &str =
        "Search the workspace's files by content or by name. Ignored files are skipped.";
    const TOOLSET: &str = "file";
    const READ_ONLY: bool = true;
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let cancelled = CancellationToken::new();
        let _cancel_on_drop = cancelled.clone().drop_guard();
        context.on_disk(move |context| search(&args, context, &cancelled)).await
    }
}

fn search(args: &Args, context: &ToolContext, cancelled: &CancellationToken) -> Result<String, ToolError> {
    let workspace = &context.workspace;
    let path = args.path.as_deref().unwrap_or(".");
    let start = workspace.resolve(path)?;
    if !start.exists() {
        return Err(workspace.with_likely_files(path, format!("`{path}` does not exist")).into());
    }
    let by_name = args.target == Some(Target::Files);
    let name_glob = by_name.then(|| match args.pattern.contains(['*', '?', '[', '{']) {
        true => args.pattern.clone(),
        false => format!("*{}*", args.pattern),
    });
    let globs = name_glob.iter().chain(&args.file_glob).filter(|glob| !glob.is_empty());
    let globs: Vec<_> =
        globs.map(|glob| Glob::new(glob).map(|glob| glob.compile_matcher())).collect::<Result<_, _>>()?;
    let regex = RegexMatcherBuilder::new().line_terminator(Some(b'\n')).crlf(true).multi_line(true).clone();
    let regex = (!by_name).then(|| regex.build(&args.pattern)).transpose().map_err(|cause| {
        // The library wraps the pattern in a group and quotes that, so only the last line of its report is used.
        let report = cause.to_string();
        let reason = report.rsplit("\nerror: ").next().unwrap_or_default();
        format!(
            "`pattern` is not a valid regex: {reason} in `{}`\nPut a backslash before a literal ( [ {{ * + or ?. To \
             find files by name, set `target` to files",
            clip(&args.pattern, MAX_LINE_BYTES)
        )
    })?;

    if !by_name {
        // An ignored `.env` is not searched, but another file may hold its secrets.
        context.env_files.search(workspace, &context.secrets);
    }
    let mut hits = Hits::new(args, context);
    for entry in workspace.walk(&start, &[".git"]) {
        let shown = workspace.relative(entry.path());
        let below_start = entry.path().strip_prefix(&start).unwrap_or(shown);
        let named = |glob: &GlobMatcher| {
            [shown, below_start, Path::new(entry.file_name())].iter().any(|name| glob.is_match(name))
        };
        if hits.full || cancelled.is_cancelled() {
            break;
        } else if !globs.iter().all(named) {
            continue;
        }
        match &regex {
            None => hits.add(&shown.to_string_lossy()),
            Some(_) if entry.path_is_symlink() => {}
            Some(regex) => hits.search_file(entry.path(), regex),
        }
    }
    Ok(hits.into_text())
}

/// One page of results.
struct Hits<'a> {
    context: &'a ToolContext,
    mode: OutputMode,
    /// How many lines to show before and after each match.
    around: usize,
    /// The numbers of the results that belong on this page.
    wanted: std::ops::Range<usize>,
    seen: usize,
    /// Whether there are more results than fit on the page.
    full: bool,
    unreadable: usize,
    text: String,
    file: String,
    /// How many lines of the current file have matched.
    in_file: usize,
    /// Whether the secrets of the current file have been learned.
    knows_secrets: bool,
}

impl<'a> Hits<'a> {
    fn new(args: &Args, context: &'a ToolContext) -> Self {
        let (offset, limit) = (args.offset.unwrap_or(0), args.limit.filter(|limit| *limit > 0).unwrap_or(50));
        Self {
            context,
            mode: args.output_mode.unwrap_or(OutputMode::Content),
            around: args.context.unwrap_or(0).min(MAX_CONTEXT_LINES),
            wanted: offset..offset.saturating_add(limit),
            seen: 0,
            full: false,
            unreadable: 0,
            text: String::new(),
            file: String::new(),
            in_file: 0,
            knows_secrets: false,
        }
    }

    fn search_file(&mut self, real: &Path, regex: &RegexMatcher) {
        let workspace = &self.context.workspace;
        (self.file, self.in_file) = (workspace.relative(real).to_string_lossy().into_owned(), 0);
        self.knows_secrets = false;
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .heap_limit(Some(MAX_FILE_BYTES as usize))
            .before_context(self.around)
            .after_context(self.around)
            .build();
        let large_search = &self.context.large_search;
        let searched = workspace.open_file(real).and_then(|(file, size)| {
            let _turn = (size >= LARGE_FILE_BYTES).then(|| large_search.lock());
            let searched = searcher.search_file(regex, &file, &mut *self);
            drop(searcher);
            searched
        });
        self.unreadable += usize::from(searched.is_err());
        match self.mode {
            OutputMode::FilesOnly if self.in_file > 0 => self.add(&self.file.clone()),
            OutputMode::Count if self.in_file > 0 => self.add(&format!("{}:{}", self.file, self.in_file)),
            _ => {}
        }
    }

    fn add(&mut self, hit: &str) {
        self.full |=
            self.seen >= self.wanted.end || self.text.len() + hit.len() > self.context.max_output_bytes;
        if !self.full {
            if self.wanted.contains(&self.seen) {
                self.text.extend([hit, "\n"]);
            }
            self.seen += 1;
        }
    }

    fn line(&mut self, mark: char, number: Option<u64>, bytes: &[u8]) -> String {
        // A line of a private key can be recognised only from the whole file.
        let may_be_key = bytes.split(|byte| !byte.is_ascii_alphanumeric()).any(|run| run.len() >= 16);
        if !self.knows_secrets && (may_be_key || is_env_file(self.file.as_ref())) {
            self.context.workspace.learn_secrets(self.file.as_ref(), &self.context.secrets);
            self.knows_secrets = true;
        }
        let mut ends = LineEnds::new(MAX_LINE_BYTES);
        ends.push(bytes.trim_ascii_end());
        let text = self.context.secrets.redact(ends.show(&self.context.secrets).0.replace('\n', " "));
        format!("{}{mark}{}{mark}{text}", self.file, number.unwrap_or_default())
    }

    fn into_text(mut self) -> String {
        if self.full {
            self.text += &format!("[There are more. Continue with offset {}.]\n", self.seen);
        } else if self.text.is_empty() {
            self.text += "No matches.\n";
        }
        if self.unreadable > 0 {
            self.text += &format!("[{} files could not be read.]\n", self.unreadable);
        }
        self.text
    }
}

impl Sink for Hits<'_> {
    type Error = std::io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> std::io::Result<bool> {
        self.in_file += 1;
        Ok(match self.mode {
            OutputMode::Content => {
                let line = self.line(':', found.line_number(), found.bytes());
                self.add(&line);
                !self.full
            }
            OutputMode::FilesOnly => false,
            OutputMode::Count => true,
        })
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> std::io::Result<bool> {
        let on_page = (self.wanted.start..=self.wanted.end).contains(&self.seen);
        // Half of the output limit stays free for the matches themselves.
        if self.mode == OutputMode::Content && on_page && self.text.len() < self.context.max_output_bytes / 2
        {
            let line = self.line('-', near.line_number(), near.bytes());
            self.text.extend([&line, "\n"]);
        }
        Ok(true)
    }
}
