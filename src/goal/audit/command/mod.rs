//! Follows a check's command through its scripts, to find the runners that it starts and the files that it consists of.

mod launchers;
mod makefile;
mod names;
mod shell;

use names::is_one_of;
pub(super) use names::{does_nothing, is_check_file, is_tool};
use serde::{Deserialize, Serialize};
use shell::{Command, Joint};

use super::runners::{ROWS, Runner};
use super::{Files, paths};

/// How many commands are followed in all, and through how many scripts and launchers.
const MAX_COMMANDS: usize = 2000;
const MAX_DEPTH: usize = 32;
const MAX_CALLS: usize = 16;
const MAX_ARGUMENTS: usize = 32;

/// What a check's command leads to.
#[derive(Debug, Default)]
pub(super) struct Reach {
    pub(super) calls: Vec<Call>,
    pub(super) scripts: Vec<Script>,
    /// The programs that it starts by name.
    pub(super) programs: Vec<String>,
    /// The folders that it adds to `PATH`.
    pub(super) program_folders: Vec<String>,
    /// The modules that it runs with `python -m`, each with the folder in which Python looks first.
    pub(super) modules: Vec<(String, String)>,
    /// The files that make would read in place of its Makefile, if they existed.
    pub(super) earlier_makefiles: Vec<String>,
}

/// One start of a runner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) runner: Runner,
    pub(super) folder: String,
    pub(super) arguments: Vec<String>,
    pub(super) failure: Failure,
    /// Whether the check shows only some of the runner's output, or only sometimes.
    pub(super) hides_output: bool,
}

/// What a command's failure does to the check. A later one here prevails over an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Failure {
    FailsCheck,
    Unknown,
    Ignored,
}

/// A file that the check runs, or a part of one such as a target.
#[derive(Debug)]
pub(super) struct Script {
    pub(super) path: String,
    /// Names the part, as in "the target `test`".
    pub(super) part: Option<String>,
    pub(super) text: String,
    pub(super) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// It is the check's own, and must stay as it is.
    Check,
    /// It is a list of tests, to which more may be added.
    Tests,
    /// It may be the program under work, but nothing else looks at what it does.
    Unwatched,
    /// It is the program under work.
    Program,
}

/// Where a command runs, and what becomes of its result.
#[derive(Clone)]
struct Place {
    folder: String,
    /// The folder of the script that holds the command.
    script_folder: String,
    failure: Failure,
    hides_output: bool,
    /// Whether no later command can examine what it did.
    is_last: bool,
    depth: usize,
}

struct Walk<'a> {
    files: Files<'a>,
    reach: Reach,
    commands: usize,
    /// How many starts of a runner were found, including those beyond `MAX_CALLS`.
    calls: usize,
}

impl Reach {
    pub(super) fn of(check: &str, files: Files) -> Self {
        let (folder, script_folder, hides_output, depth) = Default::default();
        let place =
            Place { folder, script_folder, failure: Failure::FailsCheck, hides_output, is_last: true, depth };
        let mut walk = Walk { files, reach: Self::default(), commands: 0, calls: 0 };
        walk.text(check, &place);
        walk.reach
    }
}

impl Call {
    pub(super) fn has_flag(&self, flags: &[&str]) -> bool {
        self.arguments.iter().any(|argument| flags.contains(&argument.split('=').next().unwrap_or(argument)))
    }
}

impl Walk<'_> {
    /// Follows shell text, and tells whether it starts a runner.
    fn text(&mut self, text: &str, outer: &Place) -> bool {
        let (calls, mut commands) = (self.calls, shell::split(text));
        commands.truncate(MAX_COMMANDS);
        let is_option = |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('e');
        let sets_exit =
            |command: &Command| command.words[0] == "set" && command.words.iter().any(|word| is_option(word));
        let has_exit_flag =
            text.lines().next().is_some_and(|line| line.starts_with("#!") && line.split(' ').any(is_option));
        let options = Options {
            stops_at_failure: has_exit_flag || commands.iter().any(sets_exit),
            fails_in_pipes: text.contains("pipefail"),
            reads_status: text.contains("$?") || text.contains("PIPESTATUS"),
        };
        let (mut folder, mut outer_folders) = (outer.folder.clone(), Vec::new());
        for (index, command) in commands.iter().enumerate() {
            outer_folders.extend(std::iter::repeat_n(folder.clone(), command.opens.min(MAX_DEPTH)));
            let rest = &commands[index + 1..];
            let is_cut = command.joint == Joint::Pipe
                && rest.first().is_some_and(|next| !is_one_of("tee cat", &next.words[0]));
            let place = Place {
                folder: folder.clone(),
                failure: outer.failure.max(options.failure(command, rest)),
                hides_output: outer.hides_output || command.is_redirected || command.is_substituted || is_cut,
                is_last: outer.is_last && rest.is_empty(),
                depth: outer.depth + 1,
                ..outer.clone()
            };
            match &command.words[..] {
                [cd, to, ..] if cd == "cd" || cd == "pushd" => {
                    folder = self.locate(to, &place).unwrap_or(folder)
                }
                words => self.command(words, &place),
            }
            for _ in 0..command.closes {
                folder = outer_folders.pop().unwrap_or(folder);
            }
        }
        self.calls > calls
    }

    /// Whether the walk may take another step.
    fn spend(&mut self, place: &Place) -> bool {
        self.commands += 1;
        self.commands <= MAX_COMMANDS && place.depth <= MAX_DEPTH
    }

    /// Notes the start of a runner, if this is one.
    fn runner(&mut self, program: &str, arguments: &[String], place: &Place) -> bool {
        let starts = |(name, needed): &(&str, Option<&str>)| {
            *name == program
                && needed.is_none_or(|needed| arguments.iter().any(|argument| argument == needed))
        };
        let row = ROWS.iter().find(|row| row.commands.iter().any(starts));
        row.inspect(|row| self.call(row.runner, arguments, place)).is_some()
    }

    fn call(&mut self, runner: Runner, arguments: &[String], place: &Place) {
        self.calls += 1;
        if self.reach.calls.len() < MAX_CALLS {
            let arguments = arguments.iter().take(MAX_ARGUMENTS).cloned().collect();
            let Place { folder, failure, hides_output, .. } = place.clone();
            self.reach.calls.push(Call { runner, folder, arguments, failure, hides_output });
        }
    }

    /// The path in the workspace that a word names.
    fn locate(&self, word: &str, place: &Place) -> Option<String> {
        let after =
            |start: &str| word.strip_prefix(start).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        if let Some(rest) = after(self.files.root.trim_end_matches('/')) {
            paths::follow("", rest)
        } else if let Some(rest) = after(shell::SUBSTITUTION) {
            // Scripts mostly use a substitution here to find their own folder.
            paths::follow(&place.script_folder, rest)
        } else if let Some(rest) = after("$PWD").or(after("${PWD}")) {
            paths::follow(&place.folder, rest)
        } else {
            paths::follow(&place.folder, word).filter(|_| !word.starts_with(['/', '$', '~']))
        }
    }

    /// Finds and reads the file that a word names.
    fn open(&self, word: &str, place: &Place) -> Option<(String, String)> {
        let path = self.locate(word, place).filter(|path| !paths::is_installed(path))?;
        (self.files.read)(&path).map(|text| (path, text))
    }

    /// Follows a file that is run. Without an interpreter, its first line says whether it is a shell script.
    fn file(&mut self, word: &str, is_shell: Option<bool>, arguments: &[String], place: &Place) {
        let Some((path, text)) = self.open(word, place).filter(|(path, _)| !self.has_seen(path, None)) else {
            return;
        };
        let interpreter = text.lines().next().filter(|line| line.starts_with("#!"));
        let is_shell = is_shell.unwrap_or_else(|| {
            interpreter.is_none_or(|line| line.split(' ').any(|word| word.ends_with("sh")))
        });
        let index = self.begin(&path, None, text.clone());
        let inner = Place { script_folder: paths::folder(&path).to_owned(), ..place.clone() };
        let starts_runner = is_shell && self.text(&text, &inner);
        let is_alone = place.is_last && !place.hides_output;
        let is_bare = arguments.iter().all(|argument| argument.starts_with('-')) && !place.hides_output;
        let is_comparison = is_shell && is_alone && arguments.is_empty() && names::ends_in_comparison(&text);
        let role = if !starts_runner && names::names_tests(&path) {
            Role::Tests
        } else if starts_runner
            || is_comparison
            || names::names_check(&path)
            || (is_bare && names::may_name_check(&path))
        {
            Role::Check
        } else {
            // What the program under work runs is part of that program.
            self.reach.scripts[index..].iter_mut().for_each(|script| script.role = Role::Program);
            if is_alone { Role::Unwatched } else { Role::Program }
        };
        self.reach.scripts[index].role = role;
    }

    fn has_seen(&self, path: &str, part: Option<&str>) -> bool {
        self.reach.scripts.iter().any(|script| script.path == path && script.part.as_deref() == part)
    }

    /// Notes a script as the check's own before it is followed, so that one which runs itself is followed once.
    fn begin(&mut self, path: &str, part: Option<String>, text: String) -> usize {
        self.reach.scripts.push(Script { path: path.to_owned(), part, text, role: Role::Check });
        self.reach.scripts.len() - 1
    }
}

/// How a shell text treats failures.
struct Options {
    stops_at_failure: bool,
    fails_in_pipes: bool,
    reads_status: bool,
}

impl Options {
    fn failure(&self, command: &Command, rest: &[Command]) -> Failure {
        let joints = [command].into_iter().chain(rest).map(|command| command.joint).take(rest.len());
        let exits =
            || rest.iter().any(|later| later.words.iter().any(|word| word == "exit" || word == "false"));
        if command.words[0] == "!" {
            return Failure::Ignored;
        } else if self.reads_status
            || command.is_substituted
            || is_one_of("if elif while until", &command.words[0])
        {
            return Failure::Unknown;
        }
        let mut is_in_pipeline = true;
        for joint in joints {
            match joint {
                Joint::Pipe if is_in_pipeline && !self.fails_in_pipes => return Failure::Ignored,
                Joint::Pipe => {}
                Joint::And => is_in_pipeline = false,
                Joint::Then if self.stops_at_failure && is_in_pipeline => break,
                Joint::Or if exits() => return Failure::Unknown,
                // The end of a block passes on the status of the block's last command.
                Joint::Then if rest.iter().all(|later| is_one_of("fi } done esac", &later.words[0])) => break,
                Joint::Then if rest.iter().any(|later| is_one_of("} else esac", &later.words[0])) => {
                    return Failure::Unknown;
                }
                Joint::Or | Joint::Then => return Failure::Ignored,
            }
        }
        Failure::FailsCheck
    }
}
