//! The names that other agents give to tools and arguments, and that models therefore use here too.

use super::object::Object;
use super::shape::{Field, Record};

/// Another agent's tool, and the built-in tool that does its job.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Foreign {
    /// The tool differs from the named built-in tool only in the names of its arguments.
    Like(&'static str),
    /// A shell whose `timeout` is usually in milliseconds.
    Bash,
    /// A tool that finds files by name.
    Glob,
    /// A tool that lists a folder.
    List,
    /// One tool whose `command` is `view`, `create` or `str_replace`.
    Editor,
}

const TOOLS: [(Foreign, &str); 12] = [
    (Foreign::Bash, "bash shell"),
    (
        Foreign::Like("terminal"),
        "sh run_command run_shell run_shell_command run_terminal_cmd run_terminal_command run_in_terminal \
         execute_command execute_bash execute_shell exec exec_command shell_command local_shell container.exec",
    ),
    (Foreign::Like("read_file"), "read cat view view_file open_file read_text_file file_read"),
    (Foreign::Like("write_file"), "write write_to_file create_file save_file file_write"),
    (
        Foreign::Like("patch"),
        "edit edit_file file_edit str_replace replace search_replace replace_in_file replace_string_in_file \
         apply_patch apply_diff patch_file",
    ),
    (Foreign::Like("search_files"), "grep rg ripgrep grep_search grep_files search_file_content search_code"),
    (Foreign::Glob, "glob find find_file find_files file_search find_by_name"),
    (Foreign::List, "ls list_dir list_directory list_files list_folder"),
    (Foreign::Editor, "str_replace_editor str_replace_based_edit_tool text_editor file_editor"),
    (Foreign::Like("delegate_task"), "task delegate"),
    (Foreign::Like("todo"), "todo_write write_todos"),
    (Foreign::Like("skill_view"), "skill load_skill view_skill"),
];

const PATH: &str = "path file_path filename file absolute_path relative_path target_file";
const FOLDER: &str = "dir directory dir_path directory_path folder target_directory relative_workspace_path";
const CONTENT: &str = "content contents file_content file_contents file_text text";
const OLD: &str = "old_string old_str old_text old_content old search find";
const NEW: &str = "new_string new_str new_text new_content new replace replacement";
const COMMAND: &str = "command cmd command_line shell_command script";
const QUERY: &str = "query pattern regex search search_term search_pattern";

/// Groups of argument names. The names in one group mean the same in any tool.
const SYNONYMS: [&str; 6] = [PATH, CONTENT, OLD, NEW, COMMAND, QUERY];

/// A built-in tool, one of its arguments, and other names for that argument.
const ARGUMENTS: &[(&str, &str, &str)] = &[
    ("read_file", "path", PATH),
    ("read_file", "path", FOLDER),
    ("read_file", "offset", "start_line line_start from_line start line start_line_one_indexed"),
    ("read_file", "limit", "max_lines num_lines line_count n_lines"),
    ("write_file", "path", PATH),
    ("write_file", "content", CONTENT),
    ("patch", "path", PATH),
    ("patch", "old_string", OLD),
    ("patch", "new_string", NEW),
    ("patch", "replace_all", "all allow_multiple"),
    ("patch", "patch", "diff input patch_text unified_diff"),
    ("search_files", "pattern", QUERY),
    ("search_files", "path", PATH),
    ("search_files", "path", FOLDER),
    ("search_files", "file_glob", "glob glob_pattern include include_pattern file_pattern"),
    ("search_files", "limit", "head_limit max_results"),
    ("search_files", "context", "context_lines"),
    ("terminal", "command", COMMAND),
    ("terminal", "workdir", "cwd working_dir working_directory"),
    ("terminal", "workdir", FOLDER),
    ("terminal", "timeout", "timeout_seconds timeout_secs timeout_sec"),
    ("terminal", "background", "run_in_background is_background"),
    ("process", "session_id", "id process_id"),
    ("delegate_task", "goal", "prompt task"),
    ("memory", "content", CONTENT),
    ("memory", "old_text", OLD),
    ("skills_list", "query", QUERY),
    ("session_search", "query", QUERY),
    ("skill_view", "name", "skill skill_name"),
    ("skill_view", "file_path", PATH),
    ("skill_manage", "name", "skill skill_name"),
    ("skill_manage", "file_path", PATH),
    ("skill_manage", "old_string", OLD),
    ("skill_manage", "new_string", NEW),
];

/// Arguments in which a model explains itself to a person, or asks for what happens anyway.
const REMARKS: &str = "description explanation justification reason thought instruction security_risk \
    task_progress line_count -n";

/// Arguments that would change what a tool writes or runs, so that it must not run without them.
const UNSUPPORTED: [(&str, &str); 3] = [
    ("write_file", "append overwrite mode offset line insert_line start_line end_line dry_run"),
    (
        "patch",
        "expected_replacements count occurrence regex use_regex insert_line start_line end_line dry_run",
    ),
    ("terminal", "args arguments env environment stdin input is_input user host dry_run"),
];

/// Whether two names differ at most in letter case and in how their words are joined.
pub(super) fn are_spelled_alike(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).map(|c| c.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

pub(super) fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| are_spelled_alike(known, name))
}

pub(super) fn foreign(name: &str) -> Option<Foreign> {
    TOOLS.iter().find(|(_, names)| is_among(name, names)).map(|(tool, _)| *tool)
}

pub(super) fn is_remark(name: &str) -> bool {
    is_among(name, REMARKS)
}

pub(super) fn is_unsupported(tool: &str, name: &str) -> bool {
    UNSUPPORTED.iter().any(|(own, names)| *own == tool && is_among(name, names))
}

pub(super) fn is_built_in(tool: &str) -> bool {
    ARGUMENTS.iter().any(|(own, ..)| *own == tool)
}

/// The most unknown argument names that are examined in one call. No real call has more, and each name costs a pass
/// over the object.
const MAX_UNKNOWN_NAMES: usize = 32;

/// The names in `object` that the tool does not have.
pub(super) fn unknown_names(record: &Record, object: &Object<'_>) -> Vec<String> {
    let unknown = object.members.iter().filter(|member| record.field(&member.name).is_none());
    unknown.take(MAX_UNKNOWN_NAMES).map(|member| member.name.to_string()).collect()
}

/// Renames each unknown argument for which `meant` gives a field. If two arguments with different values mean the same
/// field, neither is renamed.
fn rename<'a>(record: &Record, object: &mut Object<'_>, meant: impl Fn(&str) -> Option<&'a str>) {
    let unknown_names = unknown_names(record, object);
    let renames = Vec::from_iter(unknown_names.iter().filter_map(|name| Some((name, meant(name)?))));
    for (name, field) in &renames {
        let conflicts = |(other, same): &(&String, &str)| {
            same == field && object.has(other) && object.raw(other) != object.raw(name)
        };
        if !renames.iter().any(conflicts) {
            object.rename(name, field);
        }
    }
}

pub(super) fn rename_for_built_in(tool: &str, record: &Record, object: &mut Object<'_>) {
    let is_real = |name: &str| record.fields.iter().any(|field| are_spelled_alike(&field.name, name));
    let meant = |name: &str| {
        let row = ARGUMENTS.iter().find(|(own, _, names)| *own == tool && is_among(name, names));
        row.filter(|_| !is_real(name)).map(|(_, field, _)| *field)
    };
    // `regex: true` or `replace: true` is a flag with another meaning, and not the text that the alias stands for.
    let flags = Vec::from_iter(
        unknown_names(record, object).into_iter().filter(|it| object.get::<bool>(it).is_some()),
    );
    let takes_flag = |field: &&str| matches!(*field, "replace_all" | "background");
    rename(record, object, |name| {
        meant(name).filter(|field| takes_flag(field) || !flags.iter().any(|it| it == name))
    });
}

/// Accepts another spelling of any argument. It accepts a synonym only for a required argument, without which the call
/// would fail.
pub(super) fn rename_for_any_tool(record: &Record, object: &mut Object<'_>) {
    if record.others.is_some() {
        return;
    }
    rename(record, object, |name| {
        let only = |is_meant: &dyn Fn(&Field) -> bool| {
            let mut fields = record.fields.iter().filter(|field| is_meant(field));
            fields.next().filter(|_| fields.next().is_none()).map(|field| field.name.as_str())
        };
        let are_synonyms =
            |own: &str| SYNONYMS.iter().any(|group| is_among(name, group) && is_among(own, group));
        only(&|field| are_spelled_alike(&field.name, name))
            .or_else(|| only(&|field| field.is_required && are_synonyms(&field.name)))
    });
}
