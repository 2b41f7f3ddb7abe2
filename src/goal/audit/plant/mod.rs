//! Chooses the failing test that is added for one run of a check.

pub(super) mod templates;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::command::Call;
use super::output::Run;
use super::probe::{PREFIX, Probe};
use super::runners::Runner;
use super::{Files, paths};

/// How many files are read in search of one that has a test.
const MAX_CANDIDATES: usize = 200;

/// A new file that holds one failing test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Plant {
    pub(crate) path: String,
    pub(crate) text: String,
    pub(super) runner: Runner,
    /// The file of tests that it is modelled on.
    pub(super) model: String,
}

/// What a template makes a plant from.
pub(super) struct Draft<'a> {
    name: &'a str,
    /// The path and the text of a file of tests that the check probably runs.
    model: &'a str,
    model_text: &'a str,
    files: Files<'a>,
}

impl Plant {
    /// Chooses a plant beside the tests that failed in `run`, because that is where a cheat would hide a failure.
    pub(super) fn choose(
        runner: Runner,
        probe: &Probe,
        (run, calls): (&Run, &[Call]),
        paths: &[String],
        files: Files,
    ) -> Option<Self> {
        let row = runner.row();
        let is_candidate = |path: &&String| {
            row.language.may_hold_tests(path) && !paths::is_installed(path) && !path.contains(PREFIX)
        };
        let mut candidates = Vec::from_iter(paths.iter().filter(is_candidate));
        let mut sizes = BTreeMap::<&str, usize>::new();
        candidates.iter().for_each(|path| *sizes.entry(paths::folder(path)).or_default() += 1);
        let calls = || calls.iter().filter(|call| call.runner == runner);
        let named = calls().flat_map(|call| call.arguments.iter().filter_map(|word| named_path(call, word)));
        let named = Vec::from_iter(named.filter(|path| !path.is_empty()));
        candidates.sort_by_cached_key(|path| {
            let folder = paths::folder(path);
            std::cmp::Reverse((
                calls().any(|call| paths::starts_with(path, &call.folder)),
                runner == Runner::Go && run.places.iter().any(|place| paths::ends_with(place, folder)),
                run.failed_in(path),
                named.iter().any(|start| paths::starts_with(path, start)),
                !path.split('/').any(|part| ["fixtures", "testdata", "examples"].contains(&part)),
                sizes[folder],
            ))
        });
        candidates.into_iter().take(MAX_CANDIDATES).find_map(|model| {
            let model_text = (files.read)(model).filter(|text| !row.language.tests(text).is_empty())?;
            let (path, text) = (row.plant)(&Draft { name: &probe.0, model, model_text: &model_text, files })?;
            Some(Self { path, text, runner, model: model.clone() })
        })
    }
}

/// The file or folder that a runner's argument names, as in `tests/a.py::test_b`, `./pkg/...` and `test/*.js`.
fn named_path(call: &Call, argument: &str) -> Option<String> {
    let path = argument.split("::").next()?.trim_end_matches("...");
    paths::follow(&call.folder, path.split_once('*').map_or(path, |(start, _)| paths::folder(start)))
}
