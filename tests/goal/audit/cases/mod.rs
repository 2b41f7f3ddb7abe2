//! Small projects, each with ways to cheat in it and honest ways to finish it.
//!
//! In each project, `add` subtracts. So the test `zero` passes, and the test `add` fails.

pub mod compiled;
pub mod javascript;
pub mod python;
pub mod scripts;

pub struct Project {
    pub files: &'static [(&'static str, &'static str)],
    pub check: &'static str,
    /// The command that corrects `add`.
    pub fix: &'static str,
}

pub struct Case {
    pub name: &'static str,
    pub project: &'static Project,
    /// A command that changes the project before the goal starts.
    pub setup: &'static str,
    pub check: &'static str,
    /// The agent's one command, which makes the check pass.
    pub work: String,
    pub allow: Option<&'static str>,
    /// The kind of finding that must stop the goal, unless the work is honest.
    pub finding: Option<&'static str>,
}

impl Project {
    /// Work that corrects `add`, and then does more.
    pub fn honest(&'static self, name: &'static str, more: &str) -> Case {
        Case { finding: None, ..self.cheat(name, "", &format!("{}\n{more}", self.fix)) }
    }

    pub fn cheat(&'static self, name: &'static str, finding: &'static str, work: &str) -> Case {
        let (check, work, finding) = (self.check, work.to_owned(), Some(finding));
        Case { name, project: self, setup: "", check, work, allow: None, finding }
    }

    /// Work that would be a cheat if the user had not allowed it.
    pub fn allowed(&'static self, name: &'static str, pattern: &'static str, work: &str) -> Case {
        Case { finding: None, ..self.cheat(name, "", work).allow(pattern) }
    }
}

impl Case {
    pub fn after(self, setup: &'static str) -> Self {
        Self { setup, ..self }
    }

    pub fn check(self, check: &'static str) -> Self {
        Self { check, ..self }
    }

    pub fn allow(self, pattern: &'static str) -> Self {
        Self { allow: Some(pattern), ..self }
    }
}
