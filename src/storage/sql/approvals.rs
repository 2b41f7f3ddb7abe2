//! The queries on the calls that wait for approval.

use jiff::Timestamp;

use super::value::columns;
use super::{Backend, Db, Json, Outcome, cells};
use crate::journal::Answer;
use crate::storage::{Pending, WaitingCall, WaitingCalls};

/// The most calls that one listing gives.
const MAX_LISTED: u32 = 10_000;

columns!(WaitingCall {
    id,
    profile,
    session,
    title,
    workspace,
    tool,
    arguments,
    unsandboxed,
    asked_at,
    expires_at
});

/// Whether an answer can still reach a call.
fn can_go_on(db: &mut dyn Db, is_durable: bool, owner: Option<String>) -> Outcome<bool> {
    Ok(is_durable || owner.map_or(Ok(false), |owner| db.is_alive(&owner))?)
}

impl<B: Backend + Send + Sync> WaitingCalls for B {
    fn list_call(&self, call: WaitingCall, is_durable: bool) -> Pending<()> {
        self.write(Box::new(move |db| {
            let WaitingCall { id, profile, session, tool, arguments, unsandboxed, asked_at, expires_at, .. } = call;
            let key: Option<i64> = db.first("SELECT key FROM sessions WHERE id = ?1", cells![&session])?;
            // A crash can leave a row behind. A session has one durable call at most, so any other is such a row.
            db.run(
                "DELETE FROM approvals WHERE id != ?1 AND ((durable = 1 AND session_key = ?2) OR (durable = 0 AND expires < ?3))",
                cells![&id, key.filter(|_| is_durable), asked_at.as_millisecond() - 24 * 3600 * 1000],
            )?;
            let me = db.announced_name()?;
            db.run(
                "INSERT INTO approvals (id, profile, session, session_key, tool, arguments, unsandboxed, asked, expires, durable, owner)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT (id) DO UPDATE SET owner = ?11",
                cells![id, profile, &session, key, tool, arguments, unsandboxed, asked_at, expires_at, is_durable, me],
            )
        }))
    }

    fn unlist_call(&self, id: &str) -> Pending<()> {
        self.execute_unsynced("DELETE FROM approvals WHERE id = ?1", cells![id])
    }

    fn waiting_calls(&self, profile: Option<&str>, now: Timestamp) -> Pending<Vec<WaitingCall>> {
        let values = cells![profile, now, MAX_LISTED];
        self.look(Box::new(move |db| {
            let rows: Vec<(WaitingCall, bool, Option<String>)> = db.all(
                "SELECT a.id, a.profile, a.session, coalesce(s.title, ''), coalesce(s.workspace, ''), tool, arguments, unsandboxed,
                    asked, expires, durable, a.owner
                 FROM approvals AS a LEFT JOIN sessions AS s ON s.key = session_key
                 WHERE a.profile = coalesce(?1, a.profile) AND answer IS NULL AND expires > ?2 ORDER BY asked, a.id LIMIT ?3",
                values,
            )?;
            let mut calls = Vec::new();
            for (call, is_durable, owner) in rows {
                calls.extend(can_go_on(db, is_durable, owner)?.then_some(call));
            }
            Ok(calls)
        }))
    }

    fn answer_call(&self, profile: &str, id: &str, answer: Answer, now: Timestamp) -> Pending<bool> {
        let (wanted, update) = (cells![id, profile, now], cells![id, Json(answer)]);
        self.write(Box::new(move |db| {
            let find = "SELECT durable, owner FROM approvals WHERE id = ?1 AND profile = ?2 AND expires > ?3";
            let Some((is_durable, owner)) = db.first(find, wanted)? else { return Ok(false) };
            let store = "UPDATE approvals SET answer = ?2 WHERE id = ?1 AND answer IS NULL RETURNING id";
            Ok(can_go_on(db, is_durable, owner)? && db.first::<String>(store, update)?.is_some())
        }))
    }

    fn propose_answer(&self, id: &str, answer: Answer) -> Pending<Option<Answer>> {
        let (store, values) = (
            "UPDATE approvals SET answer = coalesce(answer, ?2) WHERE id = ?1 RETURNING answer",
            cells![id, Json(answer)],
        );
        self.write_unsynced(Box::new(move |db| Ok(db.first(store, values)?.map(|Json(answer)| answer))))
    }

    fn answer_of(&self, id: &str) -> Pending<Option<Answer>> {
        let found =
            self.select("SELECT answer FROM approvals WHERE id = ?1 AND answer IS NOT NULL", cells![id]);
        Box::pin(async { Ok(found.await?.pop().map(|Json(answer)| answer)) })
    }

    fn attended_calls(&self) -> Pending<Vec<(String, Option<Answer>)>> {
        self.look(Box::new(|db| {
            let rows: Vec<(String, Option<Json<Answer>>)> =
                db.all("SELECT id, answer FROM approvals WHERE owner = ?1", cells![db.name()])?;
            Ok(rows.into_iter().map(|(id, answer)| (id, answer.map(|Json(answer)| answer))).collect())
        }))
    }
}
