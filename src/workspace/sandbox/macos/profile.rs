//! Writes a policy in Seatbelt's language, as the arguments of `sandbox-exec`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::workspace::sandbox::policy::Access;

/// What a rule does to a path and all under it. Of two rules for one path, the later one here decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Right {
    Read,
    /// This includes making and using Unix sockets there.
    Write,
    None,
}

/// What a command may use besides files.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) has_network: bool,
    pub(super) is_isolated: bool,
}

#[derive(Default)]
struct Profile {
    text: String,
    /// Each path is passed as a parameter, so that no name can be read as a rule.
    parameters: Vec<OsString>,
}

impl Profile {
    fn add(&mut self, rule: &str, filter: &str, path: &Path) {
        let name = format!("P{}", self.parameters.len());
        self.text += &format!("({rule} ({filter} (param \"{name}\")))\n");
        self.parameters.push(OsString::from_iter([format!("-D{name}=").as_ref(), path.as_os_str()]));
    }
}

/// Returns the arguments that go before the command. `sockets` are the Unix sockets that the settings open.
pub(super) fn arguments(access: &Access, sockets: &[PathBuf], reach: Reach) -> Vec<OsString> {
    let lists = [
        (Right::Read, &access.readable),
        (Right::Write, &access.writable),
        (Right::None, &access.closed),
        (Right::None, &access.private),
    ];
    // Paths sort after the folders that hold them, and the last rule that matches decides.
    let rules = lists.iter().flat_map(|(right, paths)| paths.iter().map(|path| (path, *right)));
    let mut profile = Profile { text: include_str!("base.sb").to_owned(), ..Profile::default() };
    for (path, right) in BTreeSet::from_iter(rules) {
        let rule = match right {
            Right::Read => "allow file-read*",
            Right::Write => "allow file-read* file-write* network*",
            Right::None => "deny file-read* file-write* network*",
        };
        profile.add(rule, "subpath", path);
    }
    let hooks = access.git_folder.as_ref().map(|git| git.join("hooks")).filter(|hooks| hooks.is_dir());
    hooks.iter().for_each(|hooks| profile.add("deny file-write*", "subpath", hooks));
    // A flag such as `uchg` would keep the guard of git's folders from taking a change back.
    access.git_folder.iter().for_each(|git| profile.add("deny file-write-flags", "subpath", git));
    // A rule holds for a path and not for a file. So renaming a folder would open what is closed in it, and a link in the
    // place of a writable folder would open its target to the next sandbox.
    let named =
        access.closed.iter().chain(&access.private).chain(&hooks).flat_map(|path| path.ancestors().skip(1));
    let named = named.chain(access.writable.iter().flat_map(|path| path.ancestors()));
    let is_writable = |folder: &&Path| access.writable.iter().any(|open| folder.starts_with(open));
    for folder in BTreeSet::from_iter(named.filter(is_writable)) {
        profile.add("deny file-write-unlink", "literal", folder);
    }
    sockets.iter().for_each(|socket| profile.add("allow network-outbound", "literal", socket));
    if reach.has_network {
        profile.text += include_str!("network.sb");
    }
    if !reach.is_isolated {
        profile.text += include_str!("shared.sb");
    }
    profile.text += include_str!("devices.sb");
    profile.parameters.into_iter().chain(["-p".into(), profile.text.into(), "--".into()]).collect()
}

#[cfg(test)]
mod tests {
    use super::{Access, PathBuf, Reach, arguments};

    fn paths<const N: usize>(paths: [&str; N]) -> Vec<PathBuf> {
        paths.map(PathBuf::from).into()
    }

    /// Gives the profile's text, and its rules for paths with each parameter filled in.
    fn written(access: &Access, has_network: bool) -> (String, Vec<String>) {
        let words = Vec::from_iter(
            arguments(access, &[], Reach { has_network, is_isolated: false })
                .into_iter()
                .flat_map(|it| it.into_string()),
        );
        let [parameters @ .., _, text, _] = &words[..] else { panic!("{words:?}") };
        let rules =
            text.lines().filter(|line| line.contains("(param ")).zip(parameters).map(|(rule, parameter)| {
                let (name, path) = parameter.strip_prefix("-D").unwrap().split_once('=').unwrap();
                rule.replace(&format!("(param \"{name}\")"), path)
            });
        (text.clone(), rules.collect())
    }

    #[test]
    fn the_rule_for_a_longer_path_comes_later() {
        let access = Access {
            readable: paths(["/u/.ssh/config", "/u/.sedulo/skills", "/"]),
            writable: paths(["/u/work", "/u/.cache"]),
            closed: paths(["/u/.ssh", "/u/.cache/hub/token"]),
            private: paths(["/u/.sedulo"]),
            git_folder: None,
        };
        assert_eq!(
            written(&access, true).1,
            [
                "(allow file-read* (subpath /))",
                "(allow file-read* file-write* network* (subpath /u/.cache))",
                "(deny file-read* file-write* network* (subpath /u/.cache/hub/token))",
                "(deny file-read* file-write* network* (subpath /u/.sedulo))",
                "(allow file-read* (subpath /u/.sedulo/skills))",
                "(deny file-read* file-write* network* (subpath /u/.ssh))",
                "(allow file-read* (subpath /u/.ssh/config))",
                "(allow file-read* file-write* network* (subpath /u/work))",
                "(deny file-write-unlink (literal /u/.cache))",
                "(deny file-write-unlink (literal /u/.cache/hub))",
                "(deny file-write-unlink (literal /u/work))",
            ]
        );
    }

    #[test]
    fn gits_hooks_can_be_neither_changed_nor_moved() {
        let workspace = tempfile::tempdir().unwrap();
        let git = workspace.path().join(".git");
        std::fs::create_dir_all(git.join("hooks")).unwrap();
        let access = Access {
            writable: vec![workspace.path().into()],
            git_folder: Some(git.clone()),
            ..Access::default()
        };
        let (rules, git) = (written(&access, true).1, git.display());
        assert_eq!(rules[1], format!("(deny file-write* (subpath {git}/hooks))"));
        assert!(rules.contains(&format!("(deny file-write-unlink (literal {git}))")), "{rules:?}");
    }

    #[test]
    fn a_path_is_never_part_of_the_text() {
        let (text, rules) =
            written(&Access { writable: paths(["/a\"))(allow default)"]), ..Access::default() }, true);
        assert!(!text.contains("allow default") && rules[0].contains("allow default"));
        assert_eq!(text.matches('(').count(), text.matches(')').count());
    }

    #[test]
    fn a_closed_network_has_no_rule_for_addresses() {
        let has_rule = |has_network| written(&Access::default(), has_network).0.contains(" ip ");
        assert_eq!([true, false].map(has_rule), [true, false]);
    }
}
