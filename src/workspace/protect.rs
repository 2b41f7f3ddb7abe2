//! Records and verifies the protected files, which a goal's work must leave unchanged.

use std::io::{self, Read};
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use sha2::{Digest, Sha256};

use super::Workspace;
use crate::goal::{CheckResult, ProtectedFiles};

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
    /// Hashes the files that the patterns match. Also returns the patterns that match nothing.
    pub(crate) fn protect(&self, patterns: &[String]) -> Result<(ProtectedFiles, Vec<String>), String> {
        let mut files = ProtectedFiles::new();
        if patterns.is_empty() {
            return Ok((files, Vec::new()));
        }
        let all = self.matcher(patterns)?;
        let mut unmatched = Vec::new();
        for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
            unmatched.push((pattern, self.matcher(std::slice::from_ref(pattern))?));
        }
        for entry in self.walk(self.root(), CACHES) {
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
            files.insert(name.to_owned(), fingerprint(entry.path()).map_err(|cause| cannot(&cause))?);
        }
        Ok((files, unmatched.into_iter().map(|(pattern, _)| pattern.clone()).collect()))
    }

    fn matcher(&self, patterns: &[String]) -> Result<Gitignore, String> {
        let invalid = |cause| format!("a protect pattern is invalid: {cause}; write it as in .gitignore");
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

    /// Compares the protected files with their recorded hashes.
    pub(crate) fn verify(&self, protected: &ProtectedFiles) -> CheckResult {
        let damage = protected.iter().filter_map(|(path, hash)| match fingerprint(&self.root().join(path)) {
            Ok(now) if now == *hash => None,
            Ok(_) => Some(format!("{path} was changed")),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Some(format!("{path} was deleted")),
            Err(cause) => Some(format!("{path} cannot be read: {cause}")),
        });
        let mut lines: Vec<_> = damage.collect();
        let damaged = lines.len();
        lines.truncate(MAX_NAMED);
        lines.push(match damaged {
            0 => format!("{} unchanged", protected.len()),
            1..=MAX_NAMED => "Restore the exact content that each had when the goal began.".to_owned(),
            _ => format!("and {} more. Restore each exactly as it was.", damaged - MAX_NAMED),
        });
        CheckResult { check: "protected files".to_owned(), passed: damaged == 0, output: lines.join("\n") }
    }
}

/// Hashes a file's content. For a symbolic link, the hash also covers the path of its target.
fn fingerprint(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    if path.symlink_metadata()?.is_symlink() {
        hasher.update(path.read_link()?.as_os_str().as_encoded_bytes());
    } else if !path.is_file() {
        return Err(io::Error::other("it is not an ordinary file"));
    }
    if path.is_file() {
        let (mut file, mut buffer) = (std::fs::File::open(path)?, vec![0; 64 << 10]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
    }
    Ok(hex::encode(hasher.finalize()))
}
