//! Corrects a tool call whose meaning is clear although its form is wrong, and explains a call that cannot be
//! corrected.
//!
//! A call is rewritten before it is stored, so the whitelist, approvals and the history all see what really runs.

mod aliases;
mod coerce;
mod object;
mod shape;
mod translate;

use serde_json::json;

use super::toolbox::ErasedTool;
use crate::base::text::{self, clip, one_line};
use crate::transcript::{ToolCall, ToolSpec};
use coerce::Coercion;
use object::Object;

pub(super) use shape::Shapes;

/// What chat templates put before a tool's name.
const NAMESPACES: &str = "functions function tools tool default_api";
/// The names under which models nest the whole of their arguments.
const WRAPPERS: [&str; 5] = ["arguments", "parameters", "args", "params", "input"];
const MAX_WRAPPINGS: usize = 3;
const MAX_SHOWN_MISMATCHES: usize = 5;
const MAX_SIGNATURE_BYTES: usize = 1200;

/// A tool on offer, with its parsed schema.
#[derive(Clone, Copy)]
pub(super) struct Offered<'a> {
    pub(super) name: &'a str,
    pub(super) tool: &'a dyn ErasedTool,
    pub(super) shapes: &'a Shapes,
}

/// Corrects a call's name and arguments in place. `find` returns the offered tool that has exactly the given name.
pub(super) fn call<'a>(call: &mut ToolCall, specs: &[ToolSpec], find: impl Fn(&str) -> Option<Offered<'a>>) {
    let (offered, arguments) = match find(&call.name) {
        Some(offered) => (offered, None),
        None => {
            let Some((offered, arguments)) = resolve(call, specs, &find) else { return };
            offered.name.clone_into(&mut call.name);
            (offered, arguments)
        }
    };
    if let Some(arguments) = arguments.or_else(|| offered.rewrite(&call.arguments)) {
        call.arguments = arguments;
    }
}

/// A tool's name without what a chat template put around it.
fn bare(name: &str) -> &str {
    let name = name.split("<|").next().unwrap_or_default().trim().trim_end_matches("()");
    let inner = name.split_once(['.', ':', '/']).filter(|(space, _)| aliases::is_among(space, NAMESPACES));
    inner.map_or(name, |(_, name)| name)
}

/// Returns the offered tools that have this name in another spelling, and the MCP tools that have it after their
/// server's prefix.
fn tools_named_like<'a>(name: &str, specs: &'a [ToolSpec]) -> (Vec<&'a str>, Vec<&'a str>) {
    let names = || specs.iter().map(|spec| spec.name.as_str());
    let is_remote = |own: &&str| {
        let with_server = own.strip_prefix("mcp__").unwrap_or_default();
        with_server.split_once("__").is_some_and(|(_, tool)| tool == name || with_server == name)
    };
    (
        names().filter(|own| aliases::are_spelled_alike(own, name)).collect(),
        names().filter(is_remote).collect(),
    )
}

/// The one offered tool that an unknown name means, and the arguments if they had to be translated for it.
fn resolve<'a>(
    call: &ToolCall,
    specs: &[ToolSpec],
    find: &impl Fn(&str) -> Option<Offered<'a>>,
) -> Option<(Offered<'a>, Option<String>)> {
    let name = bare(&call.name);
    let (spelled, remote) = tools_named_like(name, specs);
    let foreign = match (&spelled[..], &remote[..], aliases::foreign(name)) {
        _ if spelled.contains(&name) => return Some((find(name)?, None)),
        ([only], ..) | ([], [only], None) => return Some((find(only)?, None)),
        ([], [], Some(foreign)) => foreign,
        _ => return None,
    };
    let unwrapped = unwrap(&call.arguments, &call.name, &|_| false);
    let json = unwrapped.as_deref().unwrap_or(&call.arguments);
    let Some(mut object) = Object::parse(json) else {
        // The error should then be about the broken JSON, and not about the name.
        return Some((find(translate::tool(foreign, &mut Object::parse("{}")?)?)?, None));
    };
    let offered = find(translate::tool(foreign, &mut object)?)?;
    let translated = object.rewritten().unwrap_or_else(|| json.to_owned());
    let arguments = offered.rewrite(&translated).unwrap_or(translated);
    // The other tool would have obeyed these arguments, so this one must not run without them.
    offered.ignored(&arguments).is_empty().then_some((offered, Some(arguments)))
}

/// Extracts arguments that were encoded as a string or nested in another object. `is_own` says whether a name is one of
/// the tool's real arguments.
fn unwrap(json: &str, tool: &str, is_own: &dyn Fn(&str) -> bool) -> Option<String> {
    let once = |json: &str| {
        if let Ok(inner) = serde_json::from_str::<String>(json) {
            return Some(inner);
        }
        let mut object = Object::parse(json)?;
        object.members.retain(|member| member.name != "name" || member.value.trim_matches('"') != tool);
        let [only] = &object.members[..] else { return None };
        (WRAPPERS.contains(&&*only.name) && !is_own(&only.name)).then(|| only.value.to_string())
    };
    let layers = std::iter::successors(once(json), |json| once(json)).take(MAX_WRAPPINGS);
    layers.filter(|json| Object::parse(json).is_some()).last()
}

impl Offered<'_> {
    /// Returns the corrected arguments, or `None` if they are already right or cannot be corrected.
    fn rewrite(&self, json: &str) -> Option<String> {
        let record = self.shapes.arguments();
        let is_own = |name: &str| record.is_none_or(|it| it.others.is_some() || it.field(name).is_some());
        let inner = match Object::parse(json) {
            Some(object) if !WRAPPERS.iter().any(|name| object.has(name)) => return self.fit(json, object),
            Some(object) => match unwrap(json, self.name, &is_own) {
                Some(inner) => inner,
                None => return self.fit(json, object),
            },
            None if json.trim().is_empty() => "{}".to_owned(),
            None => unwrap(json, self.name, &is_own).or_else(|| self.bare_patch(json))?,
        };
        self.fit(&inner, Object::parse(&inner)?).or(Some(inner))
    }

    /// Some models are trained to send a patch as plain text, with no JSON around it.
    fn bare_patch(&self, text: &str) -> Option<String> {
        let text = serde_json::from_str(text).unwrap_or_else(|_| text.trim().to_owned());
        let is_whole = text.starts_with("*** Begin Patch") && text.trim_end().ends_with("*** End Patch");
        (self.name == "patch" && is_whole).then(|| json!({"patch": text}).to_string())
    }

    fn fit(&self, json: &str, mut object: Object<'_>) -> Option<String> {
        let mut coercion = Coercion::new(self.shapes, self.tool.is_remote());
        let changed = match self.shapes.arguments() {
            Some(record) => {
                if aliases::is_built_in(self.name) {
                    translate::arguments(self.name, record, &mut object);
                }
                coercion.members(record, &mut object);
                object.rewritten()
            }
            None => coercion.value(self.shapes.root, json.trim()),
        };
        let so_far = changed.as_deref().unwrap_or(json);
        if coercion.kept_a_null && !self.tool.accepts(so_far) {
            return Coercion::new(self.shapes, true).value(self.shapes.root, so_far.trim()).or(changed);
        }
        changed
    }

    /// The arguments in a call to a built-in tool that the tool does not have. Remarks and empty values are left out.
    pub(super) fn ignored(&self, json: &str) -> Vec<String> {
        let record = self.shapes.arguments().filter(|_| aliases::is_built_in(self.name));
        let Some((record, object)) = record.and_then(|record| Some((record, Object::parse(json)?))) else {
            return Vec::new();
        };
        let says_nothing = |name: &str| match object.raw(name) {
            Some("null" | "\"\"" | "[]" | "{}") => true,
            Some("false") => !aliases::is_among(name, "overwrite case_sensitive"),
            Some("\"w\"" | "\"write\"" | "\"overwrite\"") => name == "mode",
            Some("true") => aliases::is_among(name, "overwrite create_dirs"),
            _ => false,
        };
        let mut names = aliases::unknown_names(record, &object);
        names.retain(|name| !aliases::is_remark(name) && !says_nothing(name));
        names
    }

    /// Whether running without one of these arguments could do something that the model did not mean.
    pub(super) fn needs_any(&self, ignored: &[String]) -> bool {
        ignored.iter().any(|name| aliases::is_unsupported(self.name, name))
    }

    /// Says that the tool lacks these arguments, as in "`append` is not an argument of write_file".
    pub(super) fn lacks(&self, ignored: &[String]) -> String {
        let names = Vec::from_iter(ignored.iter().take(MAX_SHOWN_MISMATCHES).map(|name| one_line(name, 40)));
        let verb = if names.len() == 1 { "is not an argument" } else { "are not arguments" };
        format!("`{}` {verb} of {}", names.join("`, `"), self.name)
    }

    /// Describes where the arguments break the schema. Returns `None` if they fit it or are not a JSON object.
    pub(super) fn mismatches(&self, json: &str) -> Option<String> {
        Object::parse(json)?;
        let mut coercion = Coercion::new(self.shapes, false);
        coercion.value(self.shapes.root, json.trim());
        let shown = coercion.mismatches.iter().take(MAX_SHOWN_MISMATCHES).map(|it| it.describe(self.shapes));
        let shown = Vec::from_iter(shown).join("; ");
        (!shown.is_empty()).then(|| clip(&shown, MAX_SIGNATURE_BYTES).into_owned())
    }

    /// A sentence that lists the tool's arguments with their types.
    pub(super) fn signature(&self) -> String {
        let arguments = match self.shapes.arguments() {
            Some(record) if record.fields.is_empty() => "an object".to_owned(),
            Some(record) => self.shapes.describe_fields(record, 2),
            None => self.shapes.describe(self.shapes.root, 2),
        };
        format!("{} takes: {}.", self.name, clip(&arguments, MAX_SIGNATURE_BYTES))
    }
}

/// The offered tool that an unknown name most likely stands for. It is only suggested, and never run.
pub(super) fn nearest<'a>(name: &str, specs: &'a [ToolSpec]) -> Option<&'a str> {
    let (name, names) =
        (bare(&name[..name.floor_char_boundary(200)]), specs.iter().map(|spec| spec.name.as_str()));
    let (spelled, remote) = tools_named_like(name, specs);
    let built_in = aliases::foreign(name).map(|foreign| {
        Object::parse("{}").and_then(|mut none| translate::tool(foreign, &mut none)).unwrap_or("patch")
    });
    let lower = name.to_ascii_lowercase();
    let is_close = |own: &&str| {
        let own = own.to_ascii_lowercase();
        strsim::normalized_damerau_levenshtein(&lower, &own) >= 0.5
            || (lower.len() > 3 && own.contains(&lower))
    };
    (spelled.into_iter().chain(remote).next())
        .or_else(|| names.clone().find(|own| Some(*own) == built_in))
        .or_else(|| text::nearest(&lower, names.filter(is_close)))
}
