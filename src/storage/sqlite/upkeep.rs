//! The queries on timetables, spending, the curator's runs and proposals.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::Sqlite;
use super::failure::Outcome;
use super::ledger::edits_in;
use super::sessions::{json_at, time_at, to_json};
use crate::error::Error;
use crate::learning::{ChangeId, Content, CuratorRun, Edit, ProposalId, Spending, Timetable, Work};
use crate::stats::{DailyUsage, Unstored};
use crate::storage::{About, Mark, Pending, Upkeep, day_of};
use crate::transcript::Usage;

const KEPT_RUNS: u32 = 50;

impl Upkeep for Sqlite {
    fn timetable(&self, profile: &str) -> Pending<Timetable> {
        let query = "SELECT first_check, curated, swept, active, paused FROM timetables WHERE profile = ?1";
        let found = self.select(query, [profile.to_owned()], |row| {
            let [first_check, curated, swept, active] = [0, 1, 2, 3].map(|column| time_at(row, column).ok());
            Ok(Timetable { first_check, curated, swept, active, paused: row.get(4)? })
        });
        Box::pin(async { Ok(found.await?.pop().unwrap_or_default()) })
    }

    fn mark(&self, profile: &str, mark: Mark) -> Pending<()> {
        let at = |time: Timestamp| Some(time.as_millisecond());
        let (curated, swept, active, paused) = match mark {
            Mark::Curated(time) => (at(time), None, None, None),
            Mark::Swept(time) => (None, at(time), None, None),
            Mark::Active(time) => (None, None, at(time), None),
            Mark::Paused(paused) => (None, None, None, Some(paused)),
        };
        self.execute(
            "INSERT INTO timetables VALUES (?1, coalesce(?3, ?4), ?2, ?3, ?4, coalesce(?5, 0), NULL)
             ON CONFLICT DO UPDATE SET first_check = coalesce(first_check, ?3, ?4), curated = coalesce(?2, curated),
             swept = coalesce(?3, swept), active = coalesce(?4, active), paused = coalesce(?5, paused)",
            (profile.to_owned(), curated, swept, active, paused),
        )
    }

    fn claim_upkeep(&self, profile: &str) -> Pending<()> {
        let (profile, owners) = (profile.to_owned(), self.owners.clone());
        self.writer.run(move |connection| {
            let (me, transaction) = (owners.announce()?, connection.transaction()?);
            let query = "SELECT owner FROM timetables WHERE profile = ?1";
            let owner: Option<Option<String>> = transaction.query_row(query, [&profile], |row| row.get(0)).optional()?;
            if owners.is_rival(owner.flatten().as_deref()) {
                return Err(Error::Busy("another process is curating this profile; let it finish".to_owned()).into());
            }
            let claim = "INSERT INTO timetables (profile, owner) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET owner = ?2";
            transaction.execute(claim, [&profile, me])?;
            Ok(transaction.commit()?)
        })
    }

    fn release_upkeep(&self, profile: &str) -> Pending<()> {
        let values = [profile, self.owners.name()].map(str::to_owned);
        self.execute("UPDATE timetables SET owner = NULL WHERE profile = ?1 AND owner = ?2", values)
    }

    fn spend(&self, profile: &str, work: Work, tokens: u64, now: Timestamp) -> Pending<()> {
        self.execute(
            "INSERT INTO spending VALUES (?1, ?2, ?3, 1, ?4) ON CONFLICT DO UPDATE SET runs = runs + 1, tokens = tokens + ?4",
            (profile.to_owned(), to_json(&work).unwrap_or_default(), day_of(now), tokens.min(u32::MAX.into()) as i64),
        )
    }

    fn spending(&self, profile: &str, now: Timestamp) -> Pending<Vec<Spending>> {
        let query = "SELECT work, sum(runs * (day = ?2)), sum(tokens * (day = ?2)), sum(tokens) FROM spending
                     WHERE profile = ?1 GROUP BY work";
        self.select(query, (profile.to_owned(), day_of(now)), |row| {
            let (work, tokens) =
                (json_at(row, 0, format_args!("a kind of work"))?, |at| row.get(at).map(i64::unsigned_abs));
            Ok(Spending { work, runs_today: row.get(1)?, tokens_today: tokens(2)?, tokens: tokens(3)? })
        })
    }

    fn add_usage(&self, usage: Unstored, now: Timestamp) -> Pending<()> {
        self.writer.run(move |connection| {
            let transaction = connection.transaction()?;
            for ((profile, purpose), usage) in usage {
                let [input, cached, output] = usage.columns();
                transaction
                    .prepare_cached(
                        "INSERT INTO token_usage VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                         ON CONFLICT DO UPDATE SET input = input + ?4, cached = cached + ?5, output = output + ?6",
                    )?
                    .execute(params![profile, day_of(now), to_json(&purpose)?, input, cached, output])?;
            }
            Ok(transaction.commit()?)
        })
    }

    fn daily_usage(&self, profile: &str, since: Timestamp) -> Pending<Vec<DailyUsage>> {
        let query = "SELECT day, purpose, input, cached, output FROM token_usage WHERE profile = ?1 AND day >= ?2 ORDER BY day, purpose";
        self.select(query, (profile.to_owned(), day_of(since)), |row| {
            let usage = Usage::from_columns([row.get(2)?, row.get(3)?, row.get(4)?]);
            Ok(DailyUsage {
                day: time_at(row, 0)?,
                purpose: json_at(row, 1, format_args!("a purpose"))?,
                usage,
            })
        })
    }

    fn record_run(&self, profile: &str, batch: &str, run: &CuratorRun) -> Pending<()> {
        let (profile, batch, report) = (profile.to_owned(), batch.to_owned(), to_json(run));
        self.writer.run(move |connection| {
            let store = "INSERT OR REPLACE INTO curator_runs VALUES (NULL, ?1, ?2, ?3)";
            connection.execute(store, [&profile, &batch, &report?])?;
            let prune = "DELETE FROM curator_runs WHERE key IN
                         (SELECT key FROM curator_runs WHERE profile = ?1 ORDER BY key DESC LIMIT -1 OFFSET ?2)";
            Ok(connection.execute(prune, params![profile, KEPT_RUNS]).map(drop)?)
        })
    }

    fn runs(&self, profile: &str) -> Pending<Vec<CuratorRun>> {
        let query =
            "SELECT report, change, coalesce(undone, 0) FROM curator_runs LEFT JOIN changes USING (batch)
                     LEFT JOIN steps ON change = changes.key AND confirmed
                     WHERE curator_runs.profile = ?1 ORDER BY curator_runs.key DESC";
        self.select(query, [profile.to_owned()], |row| {
            let id = row.get::<_, Option<i64>>(1)?.map(|change| ChangeId { change, step: None });
            Ok(CuratorRun {
                id,
                rolled_back: row.get(2)?,
                ..json_at(row, 0, format_args!("a report of the curator"))?
            })
        })
    }

    fn overlaps(&self, profile: &str) -> Pending<Vec<String>> {
        let query = "SELECT note FROM overlaps WHERE profile = ?1 ORDER BY rowid DESC";
        self.select(query, [profile.to_owned()], |row| Ok(row.get(0)?))
    }

    fn clear_overlaps(&self, profile: &str, notes: Vec<String>) -> Pending<()> {
        self.execute(
            "DELETE FROM overlaps WHERE profile = ?1 AND note IN (SELECT value FROM json_each(?2))",
            [profile.to_owned(), to_json(&notes).unwrap_or_default()],
        )
    }

    fn propose(&self, profile: &str, about: About, edits: Vec<Edit>) -> Pending<ProposalId> {
        let profile = profile.to_owned();
        self.writer.run(move |connection| {
            let transaction = connection.transaction()?;
            let query = "SELECT key FROM proposals WHERE profile = ?1 AND target = ?2";
            let earlier =
                transaction.query_row(query, [&profile, &about.target], |row| row.get(0)).optional()?;
            earlier.map(|key| withdraw(&transaction, key)).transpose()?;
            let mut insert = transaction.prepare_cached("INSERT INTO proposals VALUES (NULL, ?1, ?2, ?3)")?;
            let key = insert.insert([&profile, &about.target, &to_json(&about)?])?;
            drop(insert);
            for Edit { path, before, after } in &edits {
                let side =
                    |side: &Option<Content>| side.as_ref().map(|it| (it.bytes.clone(), it.mode)).unzip();
                let (before, after) = (side(before), side(after));
                transaction
                    .prepare_cached("INSERT INTO proposed_edits VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?
                    .execute(params![
                        key,
                        path,
                        before.0.as_deref(),
                        before.1,
                        after.0.as_deref(),
                        after.1
                    ])?;
            }
            transaction.commit()?;
            Ok(ProposalId(key))
        })
    }

    fn proposals(&self, profile: &str) -> Pending<Vec<(ProposalId, About)>> {
        self.select(
            "SELECT key, about FROM proposals WHERE profile = ?1 ORDER BY key",
            [profile.to_owned()],
            |row| Ok((ProposalId(row.get(0)?), json_at(row, 1, format_args!("a proposal"))?)),
        )
    }

    fn proposed_edits(&self, id: ProposalId) -> Pending<Vec<Edit>> {
        let query = "SELECT path, before_mode, before, after_mode, after FROM proposed_edits WHERE proposal = ?1 ORDER BY path";
        self.reader.run(move |connection| edits_in(connection.prepare_cached(query)?.query([id.0])?))
    }

    fn withdraw(&self, id: ProposalId) -> Pending<()> {
        self.writer.run(move |connection| {
            let transaction = connection.transaction()?;
            withdraw(&transaction, id.0)?;
            Ok(transaction.commit()?)
        })
    }
}

fn withdraw(connection: &Connection, key: i64) -> Outcome<()> {
    connection.execute("DELETE FROM proposals WHERE key = ?1", [key])?;
    Ok(connection.execute("DELETE FROM proposed_edits WHERE proposal = ?1", [key]).map(drop)?)
}
