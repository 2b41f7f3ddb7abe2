//! Appends to journals. One statement stores all the waiting batches and checks each session's epoch. It is safe to
//! send that statement again if its answer is lost.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::types::ToSql;

use super::hints::ORPHANS;
use super::link::{Borrowed, within};
use super::{ANSWER_TIMEOUT, Node};
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::learning::reviews::Cursors;
use crate::storage::cluster::Lease;
use crate::storage::sql::sessions::Claim;
use crate::storage::sql::{Cell, Json, Outcome, cells, usage_rows};
use crate::storage::{Batch, Journal, Pending};

const MAX_APPENDS: usize = 1024;
const MAX_BYTES: usize = 8 << 20;
/// While several sessions are appending, statements are this far apart, and each stores all the batches that have
/// arrived.
const INTERVAL: Duration = Duration::from_millis(10);
/// How many of the parameters of [`APPEND`] describe batches. Two more hold the inbox's replies.
const COLUMNS: usize = 14;
/// How many parameters follow those, and describe the usage.
const USAGE_COLUMNS: usize = 10;

const APPEND: &str = "WITH batch AS (
        SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::text[], $6::int8[], $7::int8[], $8::int8[],
            $9::text[], $10::text[], $11::int8[], $12::int8[], $13::int8[], $14::int8[])
        AS batch (key, epoch, position, length, lines, leaves, turns, finished, title, goal, unfinished, updated, memory, skills)
    ), owned AS (
        UPDATE sessions AS s SET length = greatest(s.length, b.length), owner = CASE WHEN b.leaves = 0 THEN s.owner END,
            turns = coalesce(b.turns, s.turns), finished = coalesce(b.finished, s.finished), title = coalesce(b.title, s.title),
            goal = coalesce(b.goal, s.goal), unfinished = coalesce(b.unfinished, s.unfinished), updated = coalesce(b.updated, s.updated)
        FROM batch AS b WHERE s.key = b.key AND s.epoch = b.epoch AND (b.lines = '' OR s.length = b.position) RETURNING b.*
    ), stored AS (
        INSERT INTO records (session, position, epoch, lines) SELECT key, position, epoch, lines FROM owned WHERE lines != ''
    ), due AS (
        INSERT INTO reviews AS old (session, memory_due, skills_due) SELECT key, memory, skills FROM owned WHERE memory IS NOT NULL
        ON CONFLICT (session) DO UPDATE
        SET memory_due = greatest(old.memory_due, excluded.memory_due), skills_due = greatest(old.skills_due, excluded.skills_due)
    ), replied AS (
        UPDATE inbox SET reply = given.reply FROM unnest($15::int8[], $16::text[]) AS given (key, reply)
        WHERE inbox.key = given.key AND inbox.session IN (SELECT key FROM owned)
    ), counted AS (
        INSERT INTO token_usage AS old SELECT profile, day, purpose, sum(input), sum(cached), sum(output), sum(written), max(estimated),
            CASE WHEN count(cost) = count(*) THEN sum(cost) END
        FROM unnest($17::text[], $18::int8[], $19::text[], $20::int8[], $21::int8[], $22::int8[], $23::int8[], $24::int8[], $25::int8[], $26::int8[])
            AS spent (profile, day, purpose, input, cached, output, written, estimated, cost, session)
        WHERE session IN (SELECT key FROM owned) GROUP BY profile, day, purpose ORDER BY profile COLLATE \"C\", day, purpose COLLATE \"C\"
        ON CONFLICT (profile, day, purpose) DO UPDATE SET input = old.input + excluded.input, cached = old.cached + excluded.cached,
            output = old.output + excluded.output, cache_write = old.cache_write + excluded.cache_write,
            estimated = greatest(old.estimated, excluded.estimated), cost = old.cost + excluded.cost
    ) SELECT key FROM owned";

/// Finds the batches that an earlier attempt stored before its answer was lost.
const STORED: &str = "SELECT session FROM records JOIN unnest($1::int8[], $2::int8[], $3::int8[]) AS sent (session, epoch, position)
    USING (session, epoch, position)";

pub(super) struct Writer {
    /// The queue needs no limit, because each caller waits for its append before it adds another.
    queue: mpsc::UnboundedSender<Append>,
    /// The epoch of each session that this node has claimed, by the session's key.
    pub(super) held: DashMap<i64, i64>,
    /// Set when a claim or a write has failed, after which the database may name this node as the owner of a session
    /// that it has not loaded.
    pub(super) may_own_unloaded_sessions: AtomicBool,
}

pub(super) struct Append {
    holder: Arc<SessionClaim>,
    batch: Batch,
    /// Whether the claim is given up in the same commit.
    leaves: bool,
    done: Vec<oneshot::Sender<Result<()>>>,
}

impl Writer {
    pub(super) fn new() -> (Self, mpsc::UnboundedReceiver<Append>) {
        let (queue, appends) = mpsc::unbounded_channel();
        (Self { queue, held: DashMap::new(), may_own_unloaded_sessions: AtomicBool::new(false) }, appends)
    }
}

/// This node's claim on one session.
struct SessionClaim {
    node: Arc<Node>,
    id: SessionId,
    claim: Claim,
    /// The number of the latest lease period in which the session's epoch was found unchanged.
    confirmed: AtomicU64,
    has_work: AtomicBool,
    /// The first error of an append. Every later append fails with it.
    failure: std::sync::OnceLock<Error>,
}

/// Runs `claim`, and returns the journal of the claimed session.
pub(super) fn open(
    node: &Arc<Node>,
    id: SessionId,
    claim: impl FnOnce(SessionId) -> Pending<Claim>,
) -> Pending<Box<dyn Journal>> {
    let (node, period) = (node.clone(), node.lease_state.current().unwrap_or_default());
    let claiming = claim(id.clone());
    Box::pin(async move {
        let claim = claiming.await.inspect_err(|error| {
            _ = node.writer.may_own_unloaded_sessions.fetch_or(matches!(error, Error::Storage(_)), Relaxed)
        })?;
        node.writer.held.insert(claim.key, claim.epoch);
        Ok(Box::new(ClaimedJournal(Arc::new(SessionClaim {
            node,
            id,
            claim,
            confirmed: period.into(),
            has_work: false.into(),
            failure: Default::default(),
        }))) as _)
    })
}

/// A claimed session, which serves as both its [`Journal`] and its [`Lease`].
#[derive(Clone)]
struct ClaimedJournal(Arc<SessionClaim>);

impl ClaimedJournal {
    fn submit(&self, batch: Batch, leaves: bool) -> Pending<()> {
        let (done, outcome) = oneshot::channel();
        batch.summary.iter().for_each(|summary| self.0.has_work.store(summary.unfinished, Relaxed));
        let _ =
            self.0.node.writer.queue.send(Append { holder: self.0.clone(), batch, leaves, done: vec![done] });
        Box::pin(async { outcome.await.unwrap_or(Err(Error::ShutDown)) })
    }
}

impl Journal for ClaimedJournal {
    fn append(&self, batch: Batch) -> Pending<()> {
        self.submit(batch, false)
    }

    fn was_served(&self) -> bool {
        self.0.claim.was_served
    }

    fn lease(&self) -> Option<Arc<dyn Lease>> {
        Some(Arc::new(self.clone()))
    }

    fn release(&self) -> Pending<()> {
        self.submit(Batch::default(), true)
    }
}

impl Lease for ClaimedJournal {
    fn holds(&self) -> bool {
        self.0.node.lease_state.current() == Some(self.0.confirmed.load(Relaxed))
    }

    fn regained(&self) -> Pending<()> {
        let held = self.clone();
        Box::pin(async move {
            let period = held.0.node.lease_state.regained().await?;
            held.append(Batch::default()).await.map(|()| _ = held.0.confirmed.fetch_max(period, Relaxed))
        })
    }

    fn lapsed_and_renewed(&self) -> Pending<()> {
        self.0.node.lease_state.after(self.0.confirmed.load(Relaxed))
    }
}

/// Commits the queued appends in groups, until the node stops.
pub(super) async fn keep_writing(node: &Node, mut appends: mpsc::UnboundedReceiver<Append>) {
    let mut next = None;
    while let Some(first) = match next.take() {
        None => appends.recv().await,
        carried => carried,
    } {
        let (began, mut group, mut bytes) = (tokio::time::Instant::now(), BTreeMap::<i64, Append>::new(), 0);
        for append in [first].into_iter().chain(std::iter::from_fn(|| appends.try_recv().ok())) {
            let (key, is_full) = (append.holder.claim.key, group.len() >= MAX_APPENDS || bytes >= MAX_BYTES);
            bytes += append.batch.lines.len();
            if let Some(error) = append.holder.failure.get().filter(|_| !append.leaves).cloned() {
                append.answer(&Err(error));
            } else if is_full
                || group.get(&key).is_some_and(|earlier| !Arc::ptr_eq(&earlier.holder, &append.holder))
            {
                next = Some(append);
                break;
            } else if let Some(earlier) = group.get_mut(&key) {
                earlier.merge(append);
            } else {
                group.insert(key, append);
            }
        }
        let is_shared = group.len() > 1;
        commit(node, group.into_values().collect()).await;
        if is_shared && next.is_none() {
            tokio::time::sleep_until(began + INTERVAL).await;
        }
    }
}

async fn commit(node: &Node, mut group: Vec<Append>) {
    let mut columns: [Vec<Cell>; COLUMNS + 2 + USAGE_COLUMNS] = Default::default();
    for append in &mut group {
        columns.iter_mut().zip(append.row()).for_each(|(column, cell)| column.push(cell));
        for (inbox_key, reply) in append.batch.replies.drain(..) {
            columns[COLUMNS].push(inbox_key.into());
            columns[COLUMNS + 1].push(reply.into());
        }
        for row in usage_rows(&append.batch.spent) {
            let cells = row.into_iter().chain([append.holder.claim.key.into()]);
            columns[COLUMNS + 2..].iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        }
    }
    let outcome = node
        .retry_while_unreachable(|| within(ANSWER_TIMEOUT, attempt(node, &columns)))
        .await
        .map_err(|failure| node.explain(failure));
    node.writer.may_own_unloaded_sessions.fetch_or(outcome.is_err(), Relaxed);
    node.hints.send(group.iter().map(|append| append.holder.id.to_string()));
    // A node that is shutting down releases sessions that still have work. Tell the other nodes to take them over.
    node.hints.send(
        group
            .iter()
            .any(|append| append.leaves && append.holder.has_work.load(Relaxed))
            .then(|| ORPHANS.to_owned()),
    );
    for append in group {
        let SessionClaim { id, claim, failure, .. } = &*append.holder;
        let stored = outcome.as_ref().map_err(Error::clone).and_then(|stored| {
            stored.contains(&claim.key).then_some(()).ok_or_else(|| Error::SessionInUse(id.clone()))
        });
        if let Err(error) = &stored {
            failure.get_or_init(|| error.clone());
        }
        node.writer.held.remove_if(&claim.key, |_, epoch| append.leaves && *epoch == claim.epoch);
        append.answer(&stored);
    }
}

/// Sends the statement once, and returns the keys of the sessions whose batch is stored.
async fn attempt(node: &Node, columns: &[Vec<Cell>]) -> Outcome<HashSet<i64>> {
    let mut borrowed = Borrowed::from(&node.urgent).await?;
    let (client, values) =
        (borrowed.client()?, Vec::from_iter(columns.iter().map(|column| column as &(dyn ToSql + Sync))));
    let mut rows = client.query(&client.prepare_cached(APPEND).await?, &values).await?;
    if rows.len() < columns[0].len() {
        rows.extend(client.query(&client.prepare_cached(STORED).await?, &values[..3]).await?);
    }
    borrowed.mark_idle();
    Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
}

impl Append {
    /// Adds a later append of the same session to this one.
    fn merge(&mut self, later: Self) {
        let (own, Batch { first, lines, summary, review, replies, spent }) = (&mut self.batch, later.batch);
        own.first = if own.lines.is_empty() { first } else { own.first };
        own.lines += &lines;
        own.summary = summary.or(own.summary.take());
        own.review = [own.review, review].into_iter().flatten().reduce(Cursors::furthest);
        own.replies.extend(replies);
        own.spent.extend(spent);
        self.leaves |= later.leaves;
        self.done.extend(later.done);
    }

    /// The values for [`APPEND`], in the order of its columns. A batch without records gets the position -1, so that
    /// [`STORED`] never finds it.
    fn row(&mut self) -> Vec<Cell> {
        let (Claim { key, epoch, .. }, Batch { first, lines, summary, review, .. }) =
            (self.holder.claim, &mut self.batch);
        let (position, length) = if lines.is_empty() {
            (-1, 0)
        } else {
            (*first as i64, *first as i64 + lines.lines().count() as i64)
        };
        let mut row = cells![key, epoch, position, length, std::mem::take(lines), self.leaves];
        row.extend(match summary.take() {
            Some(it) => cells![it.turns, it.finished, it.title, Json(it.goal), it.unfinished, it.updated],
            None => vec![Cell::Null; 6],
        });
        row.extend(cells![review.map(|due| due.memory), review.map(|due| due.skills)]);
        row
    }

    fn answer(self, outcome: &Result<()>) {
        self.done.into_iter().for_each(|done| drop(done.send(outcome.clone())));
    }
}
