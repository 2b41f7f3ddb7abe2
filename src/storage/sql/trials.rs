//! The queries on cases and trials.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::value::columns;
use super::{Backend, Cell, Db, Json, Outcome, cells};
use crate::base::error::Error;
use crate::base::id::GoalId;
use crate::learning::changes::{Content, Files};
use crate::learning::trials::{Case, TrackRecord, TrialLog};
use crate::storage::{GoalEnding, Pending, Trials};

/// How many recorded cases are kept for each skill. The oldest are removed first.
const KEPT_CASES: u32 = 20;
/// How many recorded cases are kept for goals that have not used a skill yet.
const KEPT_CASES_WITHOUT_SKILL: u32 = 64;

columns!(TrackRecord { done, not_done, turns });

impl<B: Backend> Trials for B {
    fn record_case(&self, profile: &str, goal: GoalId, case: Case) -> Pending<()> {
        let profile = profile.to_owned();
        self.write_unsynced(Box::new(move |db| {
            let prune = "DELETE FROM cases WHERE profile = ?1 AND session IS NOT NULL AND key NOT IN (
                 SELECT key FROM (
                     SELECT key, used.skill, row_number() OVER (PARTITION BY used.skill ORDER BY key DESC) AS age
                     FROM cases LEFT JOIN skill_goals AS used USING (profile, session, goal)
                     WHERE profile = ?1 AND session IS NOT NULL
                 ) AS ranked WHERE age <= ?2 OR (skill IS NULL AND age <= ?3)) RETURNING key";
            remove_cases(db, prune, cells![&profile, KEPT_CASES, KEPT_CASES_WITHOUT_SKILL])?;
            insert(db, &profile, None, Some(goal), &case)
        }))
    }

    fn write_cases(&self, profile: &str, skill: &str, cases: Vec<Case>) -> Pending<()> {
        let (profile, skill) = (profile.to_owned(), skill.to_owned());
        self.write(Box::new(move |db| {
            remove_cases(
                db,
                "DELETE FROM cases WHERE profile = ?1 AND skill = ?2 RETURNING key",
                cells![&profile, &skill],
            )?;
            cases.iter().try_for_each(|case| insert(db, &profile, Some(&skill), None, case))
        }))
    }

    fn cases(&self, profile: &str, names: Vec<String>) -> Pending<Vec<Case>> {
        let profile = profile.to_owned();
        self.snapshot(Box::new(move |db| {
            let (mut keys, mut contents) = (BTreeSet::new(), HashMap::new());
            for name in names {
                let query =
                    "SELECT key FROM cases LEFT JOIN skill_goals AS used USING (profile, session, goal)
                     WHERE profile = ?1 AND coalesce(cases.skill, used.skill) = ?2";
                keys.extend(db.all::<i64>(query, cells![&profile, name])?);
            }
            keys.into_iter().map(|key| read(db, key, &mut contents)).collect()
        }))
    }

    fn skills_with_cases(&self, profile: &str) -> Pending<Vec<String>> {
        let query = "SELECT DISTINCT coalesce(cases.skill, used.skill, '')
             FROM cases LEFT JOIN skill_goals AS used USING (profile, session, goal) WHERE profile = ?1";
        self.select(query, cells![profile])
    }

    fn observe(
        &self,
        profile: &str,
        GoalEnding { session, goal, skills, done, turns }: GoalEnding,
    ) -> Pending<()> {
        let profile = profile.to_owned();
        self.write_unsynced(Box::new(move |db| {
            if skills.is_empty() && done {
                let unused = "DELETE FROM cases WHERE session = ?1 AND goal = ?2 RETURNING key";
                remove_cases(db, unused, cells![&session, goal.0])?;
            }
            skills.iter().try_for_each(|skill| {
                db.run(
                    "INSERT INTO skill_goals VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                     ON CONFLICT (profile, session, goal, skill) DO UPDATE SET done = ?5, turns = ?6",
                    cells![&profile, &session, goal.0, skill, done, turns],
                )
            })
        }))
    }

    fn track_records(&self, profile: &str) -> Pending<HashMap<String, TrackRecord>> {
        let query = "SELECT skill, CAST(sum(done) AS BIGINT), CAST(sum(1 - done) AS BIGINT), CAST(sum(turns) AS BIGINT)
             FROM skill_goals WHERE profile = ?1 GROUP BY skill";
        let rows = self.select(query, cells![profile]);
        Box::pin(async { rows.await.map(HashMap::from_iter) })
    }

    fn trials(&self, profile: &str, of_edits: bool) -> Pending<HashMap<String, Vec<TrialLog>>> {
        let rows = self.select(
            "SELECT skill, log FROM trials WHERE profile = ?1 AND of_edits = ?2 ORDER BY model",
            cells![profile, of_edits],
        );
        Box::pin(async {
            let mut logs = HashMap::<String, Vec<TrialLog>>::new();
            rows.await?.into_iter().for_each(|(skill, Json(log))| logs.entry(skill).or_default().push(log));
            Ok(logs)
        })
    }

    fn log_trial(&self, profile: &str, skill: &str, old: Option<&TrialLog>, new: &TrialLog) -> Pending<()> {
        let (key, old, new) = (
            cells![profile, skill, new.steps.is_some(), &new.subject.model],
            old.cloned(),
            Cell::from(Json(new)),
        );
        let conflict = Error::Conflict(format!("another trial of `{skill}` is running; let that one finish"));
        self.write(Box::new(move |db| {
            let read = "SELECT log FROM trials WHERE profile = ?1 AND skill = ?2 AND of_edits = ?3 AND model = ?4 /*pg FOR UPDATE*/";
            if db.first(read, key.clone())?.map(|Json(stored)| stored) != old {
                return Err(conflict.into());
            }
            let store = "INSERT INTO trials (profile, skill, of_edits, model, log) VALUES (?1, ?2, ?3, ?4, ?5)
                ON CONFLICT (profile, skill, of_edits, model) DO UPDATE SET log = ?5";
            db.run(store, key.into_iter().chain([new]).collect())
        }))
    }
}

fn insert(
    db: &mut dyn Db,
    profile: &str,
    skill: Option<&str>,
    goal: Option<GoalId>,
    case: &Case,
) -> Outcome<()> {
    let key: i64 = db.one(
        "INSERT INTO cases (profile, skill, session, goal, contract, root) VALUES (?1, ?2, ?3, ?4, ?5, ?6) RETURNING key",
        cells![profile, skill, case.session.as_ref(), goal.map(|goal| goal.0), Json(&case.goal), &case.root],
    )?;
    case.files.iter().try_for_each(|(path, Content { bytes, mode })| {
        let hash = Sha256::digest(bytes).to_vec();
        db.run(
            "INSERT INTO case_blobs VALUES (?1, ?2) ON CONFLICT DO NOTHING",
            cells![hash.clone(), bytes.to_vec()],
        )?;
        db.run("INSERT INTO case_files VALUES (?1, ?2, ?3, ?4)", cells![key, path, *mode, hash])
    })
}

/// Reads one case. The cases of one project share most of their files, so `contents` caches each content by its hash.
fn read(db: &mut dyn Db, key: i64, contents: &mut HashMap<Vec<u8>, Arc<[u8]>>) -> Outcome<Case> {
    let (Json(goal), root, session) =
        db.one("SELECT contract, root, session FROM cases WHERE key = ?1", cells![key])?;
    let mut files = Files::new();
    for (path, mode, hash) in db.all::<(_, _, Vec<u8>)>(
        "SELECT path, mode, hash FROM case_files WHERE trial_case = ?1",
        cells![key],
    )? {
        let bytes = match contents.get(&hash) {
            Some(bytes) => bytes.clone(),
            None => db
                .one::<Vec<u8>>("SELECT bytes FROM case_blobs WHERE hash = ?1", cells![hash.clone()])?
                .into(),
        };
        contents.insert(hash, bytes.clone());
        files.insert(path, Content { bytes, mode });
    }
    Ok(Case { goal, root, files, session })
}

/// Runs a `DELETE` that returns the keys of cases, and removes the files that only those cases used. It takes a lock,
/// so that no other transaction removes a content until this one ends.
pub(super) fn remove_cases(db: &mut dyn Db, deletion: &str, values: Vec<Cell>) -> Outcome<()> {
    db.run("SELECT 1 /*pg , pg_advisory_xact_lock(hashtext('sedulo cases'))*/", cells![])?;
    db.all::<i64>(deletion, values)?.into_iter().try_for_each(|key| {
        let contents =
            "DELETE FROM case_blobs WHERE hash IN (SELECT hash FROM case_files WHERE trial_case = ?1)
             AND NOT EXISTS (SELECT 1 FROM case_files WHERE hash = case_blobs.hash AND trial_case != ?1)";
        db.run(contents, cells![key])?;
        db.run("DELETE FROM case_files WHERE trial_case = ?1", cells![key])
    })
}
