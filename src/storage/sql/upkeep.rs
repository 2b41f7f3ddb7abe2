//! The queries on timetables, spending, the curator's runs and proposals.

use jiff::Timestamp;

use super::ledger::edits_in;
use super::value::columns;
use super::{ADD_USAGE, Backend, Db, Json, Outcome, cells, usage_rows};
use crate::base::error::Error;
use crate::events::{DailyUsage, Spent};
use crate::learning::changes::{ChangeId, Content, Edit, ProposalId};
use crate::learning::{CuratorRun, Spending, Timetable, Work};
use crate::storage::{About, Mark, Pending, Upkeep};
use crate::transcript::Usage;

const KEPT_RUNS: u32 = 50;

columns!(Timetable { first_check, curated, swept, active, paused });
columns!(Spending { work: Json, runs_today, tokens_today, tokens });
columns!(Usage { input_tokens, cached_tokens, output_tokens, cache_write_tokens, estimated, cost_micro_usd });
columns!(DailyUsage { day, purpose: Json, usage });

/// The start of the UTC day that holds `time`, in Unix milliseconds.
pub(super) fn day_of(time: Timestamp) -> i64 {
    time.as_millisecond() - time.as_millisecond().rem_euclid(24 * 3600 * 1000)
}

/// Limits a count, so that an absurd figure from a model's server cannot overflow a sum.
pub(super) fn capped(tokens: u64) -> i64 {
    tokens.min(1 << 40) as i64
}

impl<B: Backend> Upkeep for B {
    fn timetable(&self, profile: &str) -> Pending<Timetable> {
        let found = self.select(
            "SELECT first_check, curated, swept, active, paused FROM timetables WHERE profile = ?1",
            cells![profile],
        );
        Box::pin(async { Ok(found.await?.pop().unwrap_or_default()) })
    }

    fn mark(&self, profile: &str, mark: Mark) -> Pending<()> {
        let (curated, swept, active, paused) = match mark {
            Mark::Curated(time) => (Some(time), None, None, None),
            Mark::Swept(time) => (None, Some(time), None, None),
            Mark::Active(time) => (None, None, Some(time), None),
            Mark::Paused(paused) => (None, None, None, Some(paused)),
        };
        let execute = if active.is_some() { Self::execute_unsynced } else { Self::execute };
        execute(
            self,
            "INSERT INTO timetables AS old VALUES (?1, ?6, ?2, ?3, ?4, coalesce(CAST(?5 AS BIGINT), 0), NULL)
             ON CONFLICT (profile) DO UPDATE SET first_check = coalesce(old.first_check, ?6), curated = coalesce(?2, old.curated),
                swept = coalesce(?3, old.swept), active = coalesce(?4, old.active), paused = coalesce(?5, old.paused)",
            cells![profile, curated, swept, active, paused, swept.or(active)],
        )
    }

    fn note_use(&self, profile: &str, at: Timestamp) -> Pending<()> {
        self.execute(
            "INSERT INTO days_of_use VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
            cells![profile, day_of(at), at],
        )
    }

    fn days_of_use(&self, profile: &str) -> Pending<Vec<Timestamp>> {
        self.select("SELECT first_use FROM days_of_use WHERE profile = ?1 ORDER BY day", cells![profile])
    }

    fn claim_upkeep(&self, profile: &str) -> Pending<()> {
        let profile = profile.to_owned();
        self.write_unsynced(Box::new(move |db| {
            db.run("INSERT INTO timetables (profile) VALUES (?1) ON CONFLICT DO NOTHING", cells![&profile])?;
            let owner: Option<String> = db
                .one("SELECT owner FROM timetables WHERE profile = ?1 /*pg FOR UPDATE*/", cells![&profile])?;
            if db.is_other_live_runtime(owner.as_deref())? {
                return Err(Error::Busy(
                    "another process is curating this profile; let it finish".to_owned(),
                )
                .into());
            }
            let me = db.announced_name()?;
            db.run("UPDATE timetables SET owner = ?2 WHERE profile = ?1", cells![profile, me])
        }))
    }

    fn release_upkeep(&self, profile: &str) -> Pending<()> {
        let (profile, release) =
            (profile.to_owned(), "UPDATE timetables SET owner = NULL WHERE profile = ?1 AND owner = ?2");
        self.write_unsynced(Box::new(move |db| db.run(release, cells![profile, db.name()])))
    }

    fn spend(&self, profile: &str, work: Work, tokens: u64, now: Timestamp) -> Pending<()> {
        self.execute_unsynced(
            "INSERT INTO spending AS old VALUES (?1, ?2, ?3, 1, ?4)
             ON CONFLICT (profile, work, day) DO UPDATE SET runs = old.runs + 1, tokens = old.tokens + ?4",
            cells![profile, Json(work), day_of(now), capped(tokens)],
        )
    }

    fn spending(&self, profile: &str, now: Timestamp) -> Pending<Vec<Spending>> {
        let query = "SELECT work, max(CASE WHEN day = ?2 THEN runs ELSE 0 END), max(CASE WHEN day = ?2 THEN tokens ELSE 0 END),
            CAST(sum(tokens) AS BIGINT) FROM spending WHERE profile = ?1 GROUP BY work ORDER BY work";
        self.select(query, cells![profile, day_of(now)])
    }

    fn add_usage(&self, spent: Vec<Spent>) -> Pending<()> {
        let rows = usage_rows(&spent);
        self.write_unsynced(Box::new(move |db| rows.into_iter().try_for_each(|row| db.run(ADD_USAGE, row))))
    }

    fn daily_usage(&self, profile: &str, since: Timestamp) -> Pending<Vec<DailyUsage>> {
        let query =
            "SELECT day, purpose, input, cached, output, cache_write, estimated, cost FROM token_usage
            WHERE profile = ?1 AND day >= ?2 ORDER BY day, purpose";
        self.select(query, cells![profile, day_of(since)])
    }

    fn record_run(&self, profile: &str, batch: &str, run: &CuratorRun) -> Pending<()> {
        let (profile, values) = (profile.to_owned(), cells![profile, batch, Json(run)]);
        self.write(Box::new(move |db| {
            let store = "INSERT INTO curator_runs (profile, batch, report) VALUES (?1, ?2, ?3)
                ON CONFLICT (profile, batch) DO UPDATE SET report = ?3";
            let prune = "DELETE FROM curator_runs WHERE profile = ?1 AND key NOT IN
                (SELECT key FROM curator_runs WHERE profile = ?1 ORDER BY key DESC LIMIT ?2)";
            db.run(store, values).and_then(|()| db.run(prune, cells![profile, KEPT_RUNS]))
        }))
    }

    fn runs(&self, profile: &str) -> Pending<Vec<CuratorRun>> {
        let query = "SELECT report, change, coalesce(undone, 0) FROM curator_runs LEFT JOIN changes USING (batch)
            LEFT JOIN steps ON change = changes.key AND step = 1 AND confirmed = 1 WHERE curator_runs.profile = ?1 ORDER BY curator_runs.key DESC";
        let run = |(Json(run), change, rolled_back): (_, Option<i64>, _)| CuratorRun {
            id: change.map(|change| ChangeId { change, step: None }),
            rolled_back,
            ..run
        };
        let rows = self.select(query, cells![profile]);
        Box::pin(async move { Ok(rows.await?.into_iter().map(run).collect()) })
    }

    fn overlaps(&self, profile: &str) -> Pending<Vec<String>> {
        self.select("SELECT note FROM overlap_notes WHERE profile = ?1 ORDER BY key DESC", cells![profile])
    }

    fn clear_overlaps(&self, profile: &str, notes: Vec<String>) -> Pending<()> {
        let (profile, clear) =
            (profile.to_owned(), "DELETE FROM overlap_notes WHERE profile = ?1 AND note = ?2");
        self.write(Box::new(move |db| {
            notes.iter().try_for_each(|note| db.run(clear, cells![&profile, note]))
        }))
    }

    fn propose(
        &self,
        profile: &str,
        replaces: Option<ProposalId>,
        about: About,
        edits: Vec<Edit>,
    ) -> Pending<Option<ProposalId>> {
        let profile = profile.to_owned();
        self.write(Box::new(move |db| {
            if !replaces.map_or(Ok(true), |old| withdraw(db, old))? {
                return Ok(None);
            }
            let insert = "INSERT INTO proposals (profile, target, about) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING RETURNING key";
            let Some(key) = db.first(insert, cells![profile, about.key(), Json(&about)])? else { return Ok(None) };
            for Edit { path, before, after } in &edits {
                let side = |side: &Option<Content>| side.as_ref().map(|it| (db.portable().encode(&it.bytes), it.mode)).unzip();
                let (before, after) = (side(before), side(after));
                db.run("INSERT INTO proposed_edits VALUES (?1, ?2, ?3, ?4, ?5, ?6)", cells![key, path, before.0, before.1, after.0, after.1])?;
            }
            Ok(Some(ProposalId(key)))
        }))
    }

    fn proposals(&self, profile: &str) -> Pending<Vec<(ProposalId, About)>> {
        let rows =
            self.select("SELECT key, about FROM proposals WHERE profile = ?1 ORDER BY key", cells![profile]);
        Box::pin(async {
            Ok(rows.await?.into_iter().map(|(key, Json(about))| (ProposalId(key), about)).collect())
        })
    }

    fn proposed_edits(&self, id: ProposalId) -> Pending<Vec<Edit>> {
        let query = "SELECT path, before_mode, before, after_mode, after FROM proposed_edits WHERE proposal = ?1 ORDER BY path";
        self.look(Box::new(move |db| edits_in(db, query, cells![id.0])))
    }

    fn withdraw(&self, id: ProposalId) -> Pending<()> {
        self.write(Box::new(move |db| withdraw(db, id).map(drop)))
    }
}

/// Removes a proposal, and returns whether it was still waiting.
fn withdraw(db: &mut dyn Db, ProposalId(key): ProposalId) -> Outcome<bool> {
    let found = db.first::<i64>("DELETE FROM proposals WHERE key = ?1 RETURNING key", cells![key])?;
    db.run("DELETE FROM proposed_edits WHERE proposal = ?1", cells![key]).map(|()| found.is_some())
}
