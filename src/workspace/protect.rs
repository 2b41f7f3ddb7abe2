//! Records and verifies the protected files, which a goal's work must leave unchanged.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::ordinary::open_ordinary;
use super::walk::{Excluded, is_leaf};
use crate::goal::{CheckResult, PROTECTED_FILES, ProtectedFiles};

/// Files and folders of these names are never protected, because running the tests rewrites them.
const CACHES: &[&str] = &[
    ".git",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".cache",
    "node_modules",
    ".DS_Store",
];
const MAX_FILES: usize = 100_000;
/// How many changed files a failed check names.
const MAX_NAMED: usize = 20;

impl Workspace {
    /// Hashes the files that the patterns match, including ignored files outside ignored folders. Also returns the
    /// patterns that match nothing.
    pub(crate) fn protect(
        &self,
        patterns: &[String],
        stop: &CancellationToken,
    ) -> Result<(ProtectedFiles, Vec<String>), String> {
        let mut files = ProtectedFiles::new();
        if patterns.is_empty() {
            return Ok((files, Vec::new()));
        }
        let all = self.matcher(patterns)?;
        let mut unmatched = Vec::new();
        for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
            unmatched.push((pattern, self.matcher(std::slice::from_ref(pattern))?));
        }
        for entry in self.entries_without(Excluded::FoldersOnly, self.root(), CACHES).filter(is_leaf) {
            let path = self.relative(entry.path());
            let matches = |matcher: &Gitignore| matcher.matched_path_or_any_parents(path, false).is_ignore();
            if !matches(&all) {
                continue;
            } else if files.len() == MAX_FILES {
                return Err(format!("the protect patterns match over {MAX_FILES} files; narrow them"));
            }
            unmatched.retain(|(_, matcher)| !matches(matcher));
            let cannot = |cause: &dyn std::fmt::Display| {
                format!("cannot protect {}: {cause}; correct that, or narrow the pattern", path.display())
            };
            let name = path.to_str().ok_or_else(|| cannot(&"its name is not UTF-8"))?;
            files.insert(
                name.to_owned(),
                fingerprint(entry.path(), None, stop).map_err(|cause| cannot(&cause))?,
            );
        }
        Ok((files, unmatched.into_iter().map(|(pattern, _)| pattern.clone()).collect()))
    }

    /// Compiles patterns that are written as in `.gitignore` into a test of paths within the workspace.
    pub(crate) fn path_test(&self, patterns: &[String]) -> Result<impl Fn(&str) -> bool + use<>, String> {
        let matcher = self.matcher(patterns)?;
        Ok(move |path: &str| matcher.matched_path_or_any_parents(path, false).is_ignore())
    }

    fn matcher(&self, patterns: &[String]) -> Result<Gitignore, String> {
        let invalid = |cause| format!("a pattern is invalid: {cause}; write it as in .gitignore");
        let mut builder = GitignoreBuilder::new(self.root());
        builder.allow_unclosed_class(false);
        for pattern in patterns {
            let within = Path::new(pattern).strip_prefix(self.root()).ok().and_then(Path::to_str);
            let line = match within.or(pattern.strip_prefix("./")).or((pattern == ".").then_some("")) {
                Some("") => "*".to_owned(),
                Some(rooted) => format!("/{rooted}"),
                None => pattern.clone(),
            };
            builder.add_line(None, &line).map_err(invalid)?;
        }
        builder.build().map_err(invalid)
    }

    /// Gives the present fingerprint of each protected file that has changed, or `None` if it is gone.
    pub(crate) fn changed_among(
        &self,
        protected: &ProtectedFiles,
        stop: &CancellationToken,
    ) -> BTreeMap<String, Option<String>> {
        let now = protected
            .iter()
            .map(|(path, old)| (path, old, fingerprint(&self.root().join(path), None, stop).ok()));
        let changed = now.filter(|(_, old, now)| now.as_ref().is_none_or(|now| !is_same(old, now)));
        changed.map(|(path, _, now)| (path.clone(), now)).collect()
    }

    /// Compares the protected files with their recorded hashes.
    pub(crate) fn verify(&self, protected: &ProtectedFiles, stop: &CancellationToken) -> CheckResult {
        let damage = protected.iter().filter_map(|(path, old)| {
            match fingerprint(&self.root().join(path), size_in(old), stop) {
                Ok(now) if is_same(old, &now) => None,
                Ok(_) => Some(format!("{path} was changed")),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Some(format!("{path} was deleted")),
                Err(cause) => Some(format!("{path} cannot be read: {cause}")),
            }
        });
        let mut lines: Vec<_> = damage.collect();
        let damaged = lines.len();
        lines.truncate(MAX_NAMED);
        lines.push(match damaged {
            0 => format!("{} unchanged", protected.len()),
            1..=MAX_NAMED => "Restore the exact content that each had when the goal began.".to_owned(),
            _ => format!("and {} more. Restore each exactly as it was.", damaged - MAX_NAMED),
        });
        CheckResult::new(PROTECTED_FILES, damaged == 0, lines.join("\n"))
    }
}

/// Hashes a file's content, and adds its size. For a symbolic link, the hash also covers the path of its target.
///
/// A file that does not have the `expected_size` is not read, because it may be too large ever to finish.
fn fingerprint(path: &Path, expected_size: Option<u64>, stop: &CancellationToken) -> io::Result<String> {
    let (mut hasher, is_link) = (Sha256::new(), path.symlink_metadata()?.is_symlink());
    if is_link {
        hasher.update(path.read_link()?.as_os_str().as_encoded_bytes());
    }
    let mut size = 0;
    if !is_link || path.is_file() {
        let file;
        (file, size) = open_ordinary(path)?;
        let wanted = if expected_size.is_none_or(|expected| expected == size) { size } else { 0 };
        let (mut file, mut buffer) = (file.take(wanted), vec![0; 64 << 10]);
        while let count @ 1.. = file.read(&mut buffer)? {
            if stop.is_cancelled() {
                return Err(io::Error::other("it was cancelled"));
            }
            hasher.update(&buffer[..count]);
        }
    }
    Ok(format!("{}:{size}", hex::encode(hasher.finalize())))
}

fn is_same(old: &str, now: &str) -> bool {
    now == old || now.split(':').next() == Some(old)
}

/// The size that a fingerprint holds. Format 1 stored only the hash.
fn size_in(fingerprint: &str) -> Option<u64> {
    fingerprint.split_once(':')?.1.parse().ok()
}
