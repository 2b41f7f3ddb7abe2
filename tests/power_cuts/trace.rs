//! Runs the binary under `strace`, and tells from its system calls what a power cut at any moment could have lost.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use tokio::process::Command;

use crate::support::{Ran, World};

/// A `?` marks a call that not every kind of processor has.
const TRACED: &str = "trace=fsync,fdatasync,syncfs,pwrite64,write,writev,sendto,openat,fchmod,\
                      ?rename,?renameat,renameat2,?mkdir,mkdirat,?unlink,unlinkat";
/// Slows the syncs that run on another thread, so that code which does not wait for one is sure to overtake it.
pub const SLOW_DISK: &str = "inject=fdatasync,syncfs:delay_enter=30ms";

impl World {
    /// Makes a command that runs the binary under `strace`, which delays or fails calls as `injection` says.
    pub fn under_strace(&self, injection: &str, args: &[&str]) -> Command {
        let mut command = self.program("strace");
        // With `-D` the binary is the test's own child. A string must be long enough for one page of the database.
        command.args(["-D", "-f", "-qq", "-y", "-s", "17000", "-e", TRACED, "-e", injection, "-o"]);
        command.arg(self.root.join("trace")).arg(env!("CARGO_BIN_EXE_sedulo")).args(args);
        command
    }

    /// Runs a command that must succeed, on a slow disk.
    pub async fn trace(&self, args: &[&str]) -> Trace {
        Ran::of(&mut self.under_strace(SLOW_DISK, args)).await.exited(0);
        Trace::read(self)
    }
}

/// One system call, with the numbers of the lines at which it began and ended.
pub struct Call {
    text: String,
    pub began: usize,
    ended: usize,
}

impl Call {
    /// Whether the call's text starts with `start` and has `part` in it.
    pub fn is(&self, start: &str, part: &str) -> bool {
        self.text.starts_with(start) && self.text.contains(part)
    }

    /// Whether the call sends bytes that have `part` in them to a pipe or a socket.
    pub fn sends(&self, part: &str) -> bool {
        self.is("write", part) || self.is("sendto", part)
    }

    /// Whether the call writes bytes that have `part` in them to the database's log.
    pub fn logs(&self, part: &str) -> bool {
        self.is("pwrite64", "state.db-wal>") && self.text.contains(part)
    }

    pub fn is_sync(&self) -> bool {
        ["fsync(", "fdatasync(", "syncfs("].iter().any(|name| self.text.starts_with(name))
    }

    /// The path of the file that the first argument stands for.
    pub fn file(&self) -> &Path {
        Path::new(self.text.split(['<', '>']).nth(1).unwrap_or_default())
    }

    /// The paths that the call names, each joined to the folder that it is relative to.
    fn paths(&self) -> Vec<PathBuf> {
        let path = Regex::new(r#"(?:<([^>]*)>, )?"([^"]*)""#).unwrap();
        let join = |found: regex_lite::Captures<'_>| {
            Path::new(found.get(1).map_or("", |folder| folder.as_str())).join(&found[2])
        };
        path.captures_iter(&self.text).map(join).collect()
    }

    fn brief(&self) -> &str {
        &self.text[..self.text.len().min(300)]
    }
}

/// The calls that succeeded, in the order in which they began.
pub struct Trace(pub Vec<Call>);

impl Trace {
    pub fn read(world: &World) -> Self {
        let (mut calls, mut unfinished) = (Vec::<Call>::new(), HashMap::new());
        for (number, line) in std::fs::read_to_string(world.root.join("trace")).unwrap().lines().enumerate() {
            let Some((thread, text)) = line.split_once(' ') else { continue };
            let text = text.trim_start();
            if let Some(start) = text.strip_suffix(" <unfinished ...>") {
                unfinished.insert(thread, calls.len());
                calls.push(Call { text: start.to_owned(), began: number, ended: usize::MAX });
            } else if !text.starts_with("<... ") {
                calls.push(Call { text: text.to_owned(), began: number, ended: number });
            } else if let Some(index) = unfinished.remove(thread) {
                calls[index].text += text.split_once("resumed>").unwrap().1;
                calls[index].ended = number;
            }
        }
        calls.retain(|call| !call.text.rsplit(" = ").next().unwrap().starts_with("-1 "));
        Self(calls)
    }

    #[track_caller]
    pub fn first(&self, is_wanted: impl Fn(&Call) -> bool) -> &Call {
        self.0.iter().find(|call| is_wanted(call)).expect("there is no such call")
    }

    #[track_caller]
    pub fn last(&self, is_wanted: impl Fn(&Call) -> bool) -> &Call {
        self.0.iter().rfind(|call| is_wanted(call)).expect("there is no such call")
    }

    pub fn count(&self, is_wanted: impl Fn(&Call) -> bool) -> usize {
        self.0.iter().filter(|call| is_wanted(call)).count()
    }

    /// Asserts that a sync of `path` began after one call had ended, and ended before another began.
    #[track_caller]
    pub fn assert_synced(&self, path: &Path, after: &Call, before: &Call) {
        let is_between = |call: &Call| after.ended < call.began && call.ended < before.began;
        assert!(
            self.count(|call| call.is_sync() && call.file() == path && is_between(call)) > 0,
            "{} is not synced\nafter  {}\nbefore {}",
            path.display(),
            after.brief(),
            before.brief()
        );
    }

    /// Asserts that the commit which first stored `text` is on the disk before a call begins.
    #[track_caller]
    pub fn assert_logged(&self, text: &str, before: &Call) {
        let write = self.first(|call| call.logs(text));
        self.assert_synced(write.file(), write, before);
    }

    /// Asserts that each file and folder made in `folder` is on the disk before a call begins, and that no file got its
    /// name before its content was on the disk. Returns how many files there are.
    #[track_caller]
    pub fn assert_files_synced(&self, folder: &Path, before: &Call) -> usize {
        let mut files = 0;
        let makes_name = |call: &&Call| call.is("mkdir", "") || call.is("rename", "");
        for call in self.0.iter().filter(makes_name).filter(|call| call.began < before.began) {
            let mut paths = call.paths();
            let made = paths.pop().unwrap();
            // Nothing in `run` has to outlast its process, and what is in `caches` can be downloaded again.
            if !made.starts_with(folder) || made.ends_with("run") || made.starts_with(folder.join("caches")) {
                continue;
            }
            self.assert_synced(made.parent().unwrap(), call, before);
            if let Some(draft) = paths.pop() {
                let is_earlier_write = |it: &Call| it.is("write", "") && it.began < call.began;
                self.assert_synced(&draft, self.last(|it| is_earlier_write(it) && it.file() == draft), call);
                files += 1;
            }
        }
        files
    }
}
