//! Shows tool calls and checks in the editor, with their kinds, locations, diffs and results.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    Diff, SessionUpdate, ToolCall as Card, ToolCallContent, ToolCallId, ToolCallLocation, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use sedulo::{ApprovalRequest, CheckResult, ToolCall, ToolResult};
use serde_json::Value;

use super::editor::{Editor, excerpt};
use crate::common::approve::visible;
use crate::common::describe;
use crate::common::output::brief;
use crate::common::output::fenced;
use crate::common::terminal::edits::Edits;

const MAX_OUTPUT_BYTES: usize = 16 << 10;
const MAX_LOCATIONS: usize = 32;

/// A model's ids can repeat after a compaction, and a check has none, so the editor gets ids of our own.
pub fn new_id() -> ToolCallId {
    ToolCallId::new(format!("call-{:016x}", fastrand::u64(..)))
}

/// A call that the editor has been told of, and that has no result yet.
struct Open {
    id: ToolCallId,
    call: ToolCall,
    was_asked_about: bool,
    /// The files that the call's patch names, each with its text from before the call.
    before: Vec<(String, Option<String>)>,
}

pub struct Calls {
    editor: Editor,
    workspace: PathBuf,
    /// This is `None` for calls of the past, about which today's files say nothing.
    edits: Option<Edits>,
    open: Vec<Open>,
}

impl Calls {
    pub fn new(editor: Editor, workspace: &Path) -> Self {
        Self { editor, workspace: workspace.to_owned(), edits: Some(Edits::new(workspace)), open: Vec::new() }
    }

    pub fn of_the_past(&self) -> Self {
        Self { edits: None, ..Self::new(self.editor.clone(), &self.workspace) }
    }

    /// Tells the editor of a call, unless it has been told. Either a reply or the call's start may be heard of first.
    pub fn announce(&mut self, call: &ToolCall) {
        if self.open.iter().any(|open| open.call.id == call.id) {
            return;
        }
        let (id, mut before) = (new_id(), Vec::new());
        if let Some(edits) = &mut self.edits {
            edits.started(call);
            // An earlier call of the same reply may yet change these files.
            if call.name == "patch" && self.open.is_empty() {
                let text = |path: &str| (path.to_owned(), edits.read_path(path).map(|(_, text)| text));
                before = patched_files(&parse(&call.arguments)).into_iter().map(text).collect();
            }
        }
        self.editor.send(SessionUpdate::ToolCall(self.card(id.clone(), &call.name, &call.arguments)));
        self.open.push(Open { id, call: call.clone(), was_asked_about: false, before });
    }

    pub fn started(&mut self, call: &ToolCall) {
        self.announce(call);
        if let Some(open) = self.open.iter().find(|open| open.call.id == call.id) {
            self.update(&open.id, ToolCallStatus::InProgress, None);
        }
    }

    pub fn finished(&mut self, result: &ToolResult) {
        let Some(index) = self.open.iter().position(|open| open.call.id == result.call_id) else { return };
        let Open { id, call, before, .. } = self.open.remove(index);
        let mut content = Vec::new();
        if !result.failed {
            content = self
                .patched(before)
                .unwrap_or_else(|| self.changes(&call.name, &parse(&call.arguments), true));
            if let Some(edits) = &mut self.edits {
                edits.finished(&call);
            }
        }
        content.push(excerpt("text", &result.text, MAX_OUTPUT_BYTES).into());
        self.update(&id, status(!result.failed), Some(content));
    }

    /// Marks the calls that will get no result as failed, so that the editor does not show them as running.
    pub fn abandon_all(&mut self) {
        for open in std::mem::take(&mut self.open) {
            self.update(&open.id, ToolCallStatus::Failed, None);
        }
    }

    pub fn check(&self, label: &str, check: &CheckResult) {
        let verb = if check.passed { "passed" } else { "failed" };
        let mut card = Card::new(new_id(), format!("{label} {verb}: {}", brief(&check.check, 120)));
        if !check.output.trim().is_empty() {
            card = card.content(vec![excerpt("text", &check.output, MAX_OUTPUT_BYTES).into()]);
        }
        self.editor.send(SessionUpdate::ToolCall(card.kind(ToolKind::Execute).status(status(check.passed))));
    }

    /// Describes all that a call which needs approval would do. A check or a sub-agent's call is new to the editor, and
    /// is announced here.
    pub fn proposal(&mut self, request: &ApprovalRequest) -> Card {
        let ApprovalRequest { tool, arguments: json, .. } = request;
        let is_meant =
            |it: &&mut Open| !it.was_asked_about && it.call.name == *tool && it.call.arguments == *json;
        let known = self.open.iter_mut().find(is_meant).map(|open| {
            open.was_asked_about = true;
            open.id.clone()
        });
        let arguments = parse(json);
        let mut content = self.changes(tool, &arguments, false);
        if content.is_empty() {
            let is_only_a_command = arguments.as_object().is_some_and(|arguments| arguments.len() == 1);
            let shown = match request.command().filter(|_| is_only_a_command) {
                Some(command) => fenced("sh", &visible(&command)),
                None if arguments.is_object() => fenced("json", &visible(&format!("{arguments:#}"))),
                None => fenced("text", &visible(json)),
            };
            content.push(shown.into());
        }
        let mut card = self.card(known.clone().unwrap_or_else(new_id), tool, json);
        if let Some(reason) = &request.unsandboxed {
            card.title = format!("With no sandbox: {}", card.title);
            content.push(format!("This would run with no sandbox, since {reason}.").into());
        }
        card.content = content;
        if known.is_none() {
            self.editor.send(SessionUpdate::ToolCall(card.clone()));
        }
        card
    }

    pub fn is_open(&self, id: &ToolCallId) -> bool {
        self.open.iter().any(|open| open.id == *id)
    }

    /// Notes the answer to a proposal. No result will come for a check or a sub-agent's call, so that one ends here.
    pub fn decided(&self, id: &ToolCallId, is_allowed: bool) {
        if !self.is_open(id) {
            self.update(id, status(is_allowed), None);
        } else if is_allowed {
            self.update(id, ToolCallStatus::InProgress, None);
        }
    }

    fn update(&self, id: &ToolCallId, status: ToolCallStatus, content: Option<Vec<ToolCallContent>>) {
        let fields = ToolCallUpdateFields::new().status(status).content(content);
        self.editor.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.clone(), fields)));
    }

    fn card(&self, id: ToolCallId, tool: &str, json: &str) -> Card {
        let (arguments, mut locations) = (parse(json), Vec::new());
        if matches!(tool, "read_file" | "write_file" | "patch") {
            let line = arguments["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
            let paths = arguments["path"].as_str().into_iter().chain(patched_files(&arguments));
            locations.extend(paths.map(|path| ToolCallLocation::new(self.workspace.join(path)).line(line)));
        }
        Card::new(id, describe::call_of(tool, json))
            .kind(kind_of(tool))
            .locations(locations)
            .raw_input(arguments)
    }

    /// Works out an edit from its arguments. Where the whole file is not known, the diff has only the replaced text.
    fn changes(&self, tool: &str, arguments: &Value, has_run: bool) -> Vec<ToolCallContent> {
        let (text, mut content) = (|key: &str| arguments[key].as_str(), Vec::new());
        let given = match tool {
            "write_file" => text("content").map(|new| (None, new.to_owned())),
            "patch" => {
                text("old_string").zip(text("new_string")).map(|(old, new)| (Some(old.into()), new.into()))
            }
            _ => return content,
        };
        let whole = self.edits.as_ref().and_then(|edits| edits.texts(tool, arguments, has_run));
        if whole.is_none() && arguments["replace_all"] == true {
            content.push("Everywhere in the file:".into());
        }
        if let Some((path, (old, new))) = text("path").zip(whole.or(given)) {
            content.push(Diff::new(self.workspace.join(path), new).old_text(old).into());
        }
        // A call that has both forms shows both, so that neither can be approved unseen.
        content.extend(text("patch").map(|patch| ToolCallContent::from(fenced("diff", patch))));
        content
    }

    /// Compares the files of a patch with what they were. Returns `None` if any of them was read too late or not at all.
    fn patched(&self, before: Vec<(String, Option<String>)>) -> Option<Vec<ToolCallContent>> {
        let edits = self.edits.as_ref().filter(|_| !before.is_empty())?;
        let diff = |(path, old): (String, Option<String>)| {
            let (real, new) = edits.read_path(&path).filter(|(_, new)| Some(new) != old.as_ref())?;
            Some(ToolCallContent::from(Diff::new(real, new).old_text(old)))
        };
        before.into_iter().map(diff).collect()
    }
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

/// A patch of very many files gets no locations, and is shown as its own text.
fn patched_files(arguments: &Value) -> Vec<&str> {
    let files = arguments["patch"].as_str().map(describe::patched_files);
    files.filter(|files| files.len() <= MAX_LOCATIONS).unwrap_or_default()
}

fn status(has_succeeded: bool) -> ToolCallStatus {
    if has_succeeded { ToolCallStatus::Completed } else { ToolCallStatus::Failed }
}

fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "read_file" | "skill_view" | "skills_list" => ToolKind::Read,
        "write_file" | "patch" => ToolKind::Edit,
        "search_files" | "session_search" => ToolKind::Search,
        "terminal" | "process" | "check" => ToolKind::Execute,
        "todo" | "delegate_task" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}
