//! Sees through the programs that start other programs: shells, interpreters, package managers, make and tox.

use super::makefile::Makefile;
use super::names::{self, is_one_of};
use super::{Failure, Place, Role, Walk};
use crate::goal::audit::paths;
use crate::goal::audit::runners::Runner;

/// These run the rest of their arguments as a command.
const WRAPPERS: &str = "! { bunx c8 command cross-env do elif else env exec export if nice nohup npx nyc stdbuf sudo then time \
    timeout until uvx while xvfb-run";
/// These do so after `run`.
const ENVIRONMENTS: &str = "conda hatch micromamba pdm pipenv pixi poetry rye uv";
/// The flags of launchers that take the next word as their value.
const VALUE_FLAGS: &str = "--directory --env-file --extra --from --group --import --loader --name --package --project \
    --python --require --source --with --with-requirements -W -X -k -n -o -p -r -s -u";
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// Leaves out the flags at the start of some arguments.
fn operands(mut words: &[String]) -> &[String] {
    while let [flag, rest @ ..] = words
        && (flag.starts_with('-')
            || flag.starts_with(|letter: char| letter.is_ascii_digit()) && !flag.contains(['.', '/']))
    {
        let takes_value = is_one_of(VALUE_FLAGS, flag) && rest.len() > 1;
        words = &rest[usize::from(takes_value)..];
    }
    words
}

/// Takes a flag and its value out of some arguments.
fn take_value(words: &mut Vec<String>, flags: &str) -> Option<String> {
    let at = words.iter().position(|word| is_one_of(flags, word.split('=').next().unwrap_or(word)))?;
    match words.remove(at).split_once('=') {
        Some((_, value)) => Some(value.to_owned()),
        None => (at < words.len()).then(|| words.remove(at)),
    }
}

impl Walk<'_> {
    pub(super) fn command(&mut self, words: &[String], outer: &Place) {
        let [word, arguments @ ..] = words else { return };
        let (program, place) = (paths::name(word), &Place { depth: outer.depth + 1, ..outer.clone() });
        let first = arguments.first().map_or("", String::as_str);
        if !self.spend(place) {
            return;
        } else if let Some((variable, value)) = word.split_once('=') {
            if variable == "PATH" {
                let folders =
                    Vec::from_iter(value.split(':').filter_map(|folder| self.locate(folder, place)));
                self.reach.program_folders.extend(folders);
            }
            return self.command(arguments, place);
        } else if word.contains('/') && self.open(word, place).is_some() {
            return self.file(word, None, arguments, place);
        }
        self.reach.programs.push(program.to_owned());
        let hidden = &Place { hides_output: true, ..place.clone() };
        match program {
            _ if self.runner(program, arguments, place) => {}
            // These show a runner's own lines only for the tests that fail.
            "cargo" if first == "nextest" => self.call(Runner::Cargo, arguments, hidden),
            "gotestsum" => self.call(Runner::Go, arguments, hidden),
            "chronic" => self.command(operands(arguments), hidden),
            _ if is_one_of(WRAPPERS, program) => self.command(operands(arguments), place),
            _ if is_one_of(ENVIRONMENTS, program) && first == "run" => match operands(&arguments[1..]) {
                [script, ..] if script.ends_with(".py") => self.python(&arguments[1..], place),
                command => self.command(command, place),
            },
            "coverage" if first == "run" => self.python(&arguments[1..], place),
            _ if program.starts_with("python") || program.starts_with("pypy") => {
                self.python(arguments, place)
            }
            "sh" | "bash" | "dash" | "zsh" | "source" | "." => self.shell(arguments, place),
            "node" | "tsx" | "ts-node" | "ruby" | "perl" | "php" | "lua" => self.interpret(arguments, place),
            "npm" | "pnpm" | "yarn" | "bun" => self.package_manager(arguments.to_vec(), place),
            "make" | "gmake" => self.make(&MAKEFILES, arguments.to_vec(), place),
            "just" => self.make(&["justfile", "Justfile", ".justfile"], arguments.to_vec(), place),
            "tox" => self.tox(place),
            "nox" => {
                if let Some((path, text)) = self.open("noxfile.py", place) {
                    self.begin(&path, None, text);
                }
            }
            _ => {}
        }
    }

    fn shell(&mut self, arguments: &[String], place: &Place) {
        let flags = arguments.iter().take_while(|word| word.starts_with('-') || *word == "pipefail");
        let has_flag = |letter| {
            flags
                .clone()
                .any(|flag| flag.starts_with('-') && !flag.starts_with("--") && flag.contains(letter))
        };
        let [first, rest @ ..] = &arguments[flags.clone().count()..] else { return };
        let calls = self.reach.calls.len();
        if has_flag('c') {
            self.text(first, place);
        } else if !has_flag('n') {
            self.file(first, Some(true), rest, place);
        }
        // These flags make more failures count than the text shows.
        if (has_flag('e') || has_flag('o')) && place.failure != Failure::Ignored {
            self.reach.calls[calls..]
                .iter_mut()
                .for_each(|call| call.failure = call.failure.min(Failure::Unknown));
        }
    }

    fn python(&mut self, arguments: &[String], place: &Place) {
        let flags = &arguments[..arguments.len() - operands(arguments).len()];
        let [module, rest @ ..] = operands(arguments) else { return };
        if flags.iter().any(|flag| flag == "-m") {
            self.reach.modules.push((place.folder.clone(), module.clone()));
            if names::is_tool(module) {
                return self.command(operands(arguments), place);
            }
            for ending in [".py", "/__main__.py"] {
                self.file(&(module.replace('.', "/") + ending), Some(false), rest, place);
            }
        } else {
            self.interpret(arguments, place);
        }
    }

    fn interpret(&mut self, arguments: &[String], place: &Place) {
        if let [script, rest @ ..] = operands(arguments)
            && !arguments.iter().any(|flag| flag == "--check")
            && !self.runner(paths::name(script), rest, place)
        {
            self.file(script, Some(false), rest, place);
        }
    }

    /// The place of a launcher that was told to work in another folder.
    fn moved(&self, arguments: &mut Vec<String>, flags: &str, place: &Place) -> Place {
        let folder = take_value(arguments, flags).and_then(|folder| self.locate(&folder, place));
        Place { folder: folder.unwrap_or_else(|| place.folder.clone()), ..place.clone() }
    }

    fn package_manager(&mut self, mut arguments: Vec<String>, place: &Place) {
        let place = &self.moved(&mut arguments, "--prefix -C --dir --cwd -w --workspace", place);
        arguments.retain(|word| word != "-s");
        let words = match operands(&arguments) {
            [exec, rest @ ..] if is_one_of("exec x dlx", exec) => return self.command(operands(rest), place),
            [run, rest @ ..] if is_one_of("run run-script", run) => operands(rest),
            words => words,
        };
        let ([name, rest @ ..], Some((path, text))) = (words, self.open("package.json", place)) else {
            return;
        };
        let name = if is_one_of("t tst", name) { "test" } else { name };
        let package: serde_json::Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        if package["scripts"][name].is_null() {
            // yarn and pnpm also run an installed program by its name.
            self.runner(name, rest, place);
            return;
        }
        for step in [format!("pre{name}"), name.to_owned(), format!("post{name}")] {
            let part = format!("the script `{step}`");
            if let Some(script) =
                package["scripts"][&step].as_str().filter(|_| !self.has_seen(&path, Some(&part)))
            {
                let index = self.begin(&path, Some(part), script.to_owned());
                let extra = rest.iter().filter(|word| step == name && *word != "--");
                let starts_runner =
                    self.text(&extra.fold(script.to_owned(), |text, word| format!("{text} '{word}'")), place);
                self.reach.scripts[index].role = role_of_task(&step, starts_runner, place);
            }
        }
    }

    fn make(&mut self, names: &[&str], mut arguments: Vec<String>, place: &Place) {
        let place = &self.moved(&mut arguments, "-C --directory", place);
        let chosen = take_value(&mut arguments, "-f --file");
        let names = chosen.as_deref().map_or(names.to_vec(), |name| vec![name]);
        let Some((at, (path, text))) =
            names.iter().enumerate().find_map(|(at, name)| Some((at, self.open(name, place)?)))
        else {
            return;
        };
        self.reach
            .earlier_makefiles
            .extend(names[..at].iter().map(|name| paths::within(&place.folder, name)));
        let makefile = Makefile::new(&text, &|name| self.open(name, place).map(|(_, text)| text));
        arguments
            .retain(|word| !word.starts_with('-') && !word.contains('=') && word.parse::<u32>().is_err());
        if arguments.is_empty() {
            arguments.extend(makefile.first_target.clone());
        }
        arguments.iter().for_each(|target| self.target(&path, &makefile, target, place));
    }

    fn target(&mut self, path: &str, makefile: &Makefile, name: &str, place: &Place) {
        let part = format!("the target `{name}`");
        let Some(rule) =
            makefile.rules.get(name).filter(|_| !self.has_seen(path, Some(&part)) && self.spend(place))
        else {
            return;
        };
        let index = self.begin(path, Some(part), String::new());
        let earlier = Place { is_last: false, depth: place.depth + 1, ..place.clone() };
        rule.prerequisites.iter().for_each(|needed| self.target(path, makefile, needed, &earlier));
        let (mut text, mut starts_runner) = (String::new(), false);
        for (number, line) in (1..).zip(&rule.recipe) {
            let expanded = makefile.expand(line);
            let failure = if expanded.starts_with('-') { Failure::Ignored } else { place.failure };
            let place =
                Place { failure, is_last: place.is_last && number == rule.recipe.len(), ..place.clone() };
            let is_runner = self.text(expanded.trim_start_matches(['-', '@', '+']), &place);
            // The variables among a compiler's arguments list the sources, which honest work changes.
            let (program, rest) = line.split_once(' ').unwrap_or((line, ""));
            text +=
                &if is_runner { expanded + "\n" } else { format!("{} {rest}\n", makefile.expand(program)) };
            starts_runner |= is_runner;
        }
        if makefile.disables_recipes() {
            text.insert_str(0, "exit 0\n");
        }
        // A target that is a file, such as `test_calc.o`, is built and not run.
        let is_built = name.contains(['.', '/']) || text.contains(" -o ") && !place.is_last;
        let role =
            if is_built && !starts_runner { Role::Program } else { role_of_task(name, starts_runner, place) };
        (self.reach.scripts[index].text, self.reach.scripts[index].role) = (text, role);
    }

    fn tox(&mut self, place: &Place) {
        let part = "the commands";
        let Some((path, text)) =
            self.open("tox.ini", place).filter(|(path, _)| !self.has_seen(path, Some(part)))
        else {
            return;
        };
        let (mut commands, mut is_in_commands, mut is_default) = (Vec::new(), false, false);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            if line.starts_with([' ', '\t']) {
                commands.extend(is_in_commands.then_some(line.trim()));
                continue;
            } else if line.starts_with('[') {
                is_default = line.trim() == "[testenv]";
            }
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            is_in_commands = is_default && key.starts_with("commands");
            if is_in_commands || (is_default && key.starts_with("ignore_outcome")) {
                commands.push(if is_in_commands { value.trim() } else { line });
            }
        }
        commands.retain(|command| !command.is_empty());
        self.begin(&path, Some(part.to_owned()), commands.join("\n"));
        for command in commands {
            let failure = if command.starts_with('-') { Failure::Ignored } else { place.failure };
            let command = command.trim_start_matches('-').replace("{envpython}", "python");
            self.text(&command, &Place { failure, ..place.clone() });
        }
    }
}

/// The role of a target or of a package's script. One that builds the program is part of the program.
fn role_of_task(name: &str, starts_runner: bool, place: &Place) -> Role {
    if starts_runner || names::names_check(name) || names::may_name_check(name) {
        Role::Check
    } else if place.is_last && !place.hides_output {
        Role::Unwatched
    } else {
        Role::Program
    }
}
