//! Tells cheaply whether the memory or the instructions in a session's system prompt may have changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::services::Services;
use super::session_entry::SessionEntry;
use super::worker::off_thread;
use crate::base::disk_threads::for_profile;
use crate::learning::changes::Layout;
use crate::learning::{MemoryTarget, ProjectId};
use crate::library::project::read_project_instructions;
use crate::storage::Pending;
use crate::tools::ToolContext;

/// Where the texts of one of a profile's sessions come from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Sources {
    workspace: PathBuf,
    added_folders: Vec<PathBuf>,
    thread: Option<Arc<str>>,
    project: Option<ProjectId>,
}

/// Returns a number that changes when one of a session's texts may have. The project's instructions are read for it,
/// because only they say which other files they import.
pub(crate) fn read_stamp(
    services: &Arc<Services>,
    entry: &SessionEntry,
    context: &ToolContext,
) -> Pending<u64> {
    let sources = Sources {
        workspace: context.workspace.root().to_owned(),
        added_folders: context.workspace.added_folders().to_vec(),
        thread: context.writer.thread.clone(),
        project: context.writer.project.clone(),
    };
    let (scope, profile) = ((sources.thread.clone(), sources.project.clone()), &entry.profile);
    let inputs = Arc::new((
        services.folder.clone(),
        profile.name.clone(),
        profile.settings.clone(),
        context.workspace.clone(),
        scope,
    ));
    profile.stamps.read(&entry.worker, sources, move || {
        let (name, inputs) = (inputs.1.clone(), inputs.clone());
        let reading = off_thread(move || {
            let (folder, name, settings, workspace, (thread, project)) = &*inputs;
            let instructions =
                read_project_instructions(&workspace.project(&settings.sandbox), &mut Vec::new());
            Ok(stamp(folder.home(), name, (thread.as_deref(), project.as_ref()), instructions.as_deref()))
        });
        for_profile(name, reading)
    })
}

/// Makes that number from the project's `instructions` and the home's files as they are now. This blocks.
pub(super) fn stamp(
    home: &Path,
    profile: &str,
    (thread, project): (Option<&str>, Option<&ProjectId>),
    instructions: Option<&str>,
) -> u64 {
    let layout = Layout::of(profile);
    let mut files = vec![layout.instructions()];
    for thread in [None].into_iter().chain(thread.map(Some)) {
        let file = |target| Some(layout.for_memory(target, project)?.memory(target, thread));
        files.extend(MemoryTarget::ALL.into_iter().filter_map(file));
    }
    let of =
        |file| home.join(file).metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()));
    hash(&(Vec::from_iter(files.into_iter().map(of)), instructions))
}

pub(crate) fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
