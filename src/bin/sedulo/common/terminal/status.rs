//! The line that says what is running and for how long, how full the context window is, and what has been spent.

use std::time::{Duration, Instant};

use futures_util::future::{LocalBoxFuture, OptionFuture};
use sedulo::{EventKind, Session, SessionUsage};
use tokio::time::{Interval, MissedTickBehavior};

use super::Line;
use crate::common::describe;
use crate::common::output::{ACCENT, DIM, ODD, PLAIN};

const TICK: Duration = Duration::from_millis(100);
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
/// From this share of the context window on, in percent, the figure is coloured.
const NEARLY_FULL: u64 = 70;
/// The name of the activity gets this many columns before anything that is optional does.
const MIN_ACTIVITY_WIDTH: usize = 24;

pub struct Status {
    session: Session,
    /// What the open turn is doing, if there is one.
    turn: Option<&'static str>,
    /// What the active goal does between its turns, if there is one.
    goal: Option<&'static str>,
    /// When the present work began.
    since: Option<Instant>,
    usage: Option<SessionUsage>,
    is_usage_stale: bool,
    asking: Option<LocalBoxFuture<'static, sedulo::Result<SessionUsage>>>,
    ticks: Interval,
}

impl Status {
    pub fn new(session: Session) -> Self {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            session,
            turn: None,
            goal: None,
            since: None,
            usage: None,
            is_usage_stale: true,
            asking: None,
            ticks,
        }
    }

    pub fn apply(&mut self, event: &EventKind) {
        match event {
            EventKind::Text { .. } => return self.turn = Some("writing"),
            EventKind::TurnStarted { .. } | EventKind::ToolFinished(_) => self.turn = Some("thinking"),
            EventKind::Retrying { .. } => self.turn = Some("retrying"),
            EventKind::TurnFinished(_) => {
                (self.turn, self.goal) = (None, self.goal.and(Some("checking the goal")));
            }
            EventKind::GoalStarted { .. } => self.goal = Some("looking at how things stand"),
            EventKind::GoalWaiting { .. } => self.goal = Some("waiting"),
            EventKind::GoalFinished(_) | EventKind::GoalCleared { .. } => self.goal = None,
            EventKind::Error { .. } => return (self.turn, self.goal) = (None, None),
            EventKind::Replied { .. } | EventKind::Compacted { .. } | EventKind::Verdict { .. } => {}
            _ => return,
        }
        self.refresh();
    }

    /// Has the figures read again.
    pub fn refresh(&mut self) {
        self.is_usage_stale = true;
    }

    /// Waits until the line should be drawn again. While nothing runs, that is only when new figures have arrived.
    pub async fn changed(&mut self) {
        if self.asking.is_none() && std::mem::take(&mut self.is_usage_stale) {
            let session = self.session.clone();
            self.asking = Some(Box::pin(async move { session.usage().await }));
        }
        tokio::select! {
            Some(usage) = OptionFuture::from(self.asking.as_mut()) => {
                (self.usage, self.asking) = (usage.ok().or(self.usage), None);
            }
            _ = self.ticks.tick(), if self.since.is_some() => {}
            else => std::future::pending().await,
        }
    }

    /// Makes the line. `task` is shown in place of what the events say, and `hint` says how to stop the work.
    pub fn line(&mut self, task: Option<&str>, hint: &str, width: usize) -> Line {
        let activity = task.or(self.turn).or(self.goal);
        self.since = activity.map(|_| self.since.unwrap_or_else(Instant::now));
        let elapsed = self.since.map(|since| since.elapsed());
        let subject = match activity.zip(elapsed) {
            Some((activity, elapsed)) => {
                let frame = (elapsed.as_millis() / TICK.as_millis()) as usize % SPINNER.len();
                Line::new(ACCENT, SPINNER[frame]).with(PLAIN, " ").with(PLAIN, activity)
            }
            None => Line::new(DIM, &self.session.model()),
        };
        let wanted = subject.width().min(MIN_ACTIVITY_WIDTH);
        let hint = if activity.is_some() { hint } else { "" };
        let figures = [self.figures(elapsed, " context", hint), self.figures(elapsed, " context", "")]
            .into_iter()
            .find(|figures| wanted + figures.width() <= width)
            .unwrap_or_else(|| self.figures(elapsed, "", ""));
        subject.clip(width.saturating_sub(figures.width()).max(2)).then(&figures).clip(width)
    }

    fn figures(&self, elapsed: Option<Duration>, context_label: &str, hint: &str) -> Line {
        let percent =
            self.usage.map(|usage| (usage.context_tokens * 100).div_ceil(usage.window_tokens.max(1)));
        let cost =
            self.usage.filter(|usage| usage.spent.total() > 0).and_then(|usage| usage.spent.cost_usd());
        let parts = [
            elapsed.map(|elapsed| (DIM, clock(elapsed))),
            percent.map(|it| (if it >= NEARLY_FULL { ODD } else { DIM }, format!("{it}%{context_label}"))),
            cost.map(|cost| (DIM, describe::dollars(cost))),
            (!hint.is_empty()).then(|| (DIM, hint.to_owned())),
        ];
        parts
            .into_iter()
            .flatten()
            .fold(Line::default(), |line, (style, text)| line.with(DIM, " · ").with(style, &text))
    }
}

fn clock(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}
