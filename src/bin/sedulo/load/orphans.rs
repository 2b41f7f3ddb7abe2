//! Adopts and reaps the processes that a sandbox leaves when it ends. The kernel adds a process's CPU time only to
//! whoever reaps it, so theirs would otherwise be missing from that of the commands.

use std::time::Duration;

use rustix::process::{Pid, WaitId, WaitIdOptions, getpgid, waitid};

use crate::common::platform;

const PAUSE: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Orphans {
    /// The model server, which is a child but no command.
    spared: Option<u32>,
    /// The children that had ended at the latest sweep.
    ended: Vec<Pid>,
}

impl Orphans {
    /// Makes this process the parent of its descendants' orphans. Returns `None` where the system cannot list them.
    pub fn adopt(spared: Option<u32>) -> Option<Self> {
        platform::adopt_orphans()?;
        Some(Self { spared, ended: Vec::new() })
    }

    /// Reaps the orphans that have ended, and returns how many children there were.
    ///
    /// The runtime must reap its own children. Each of those leads a process group, or is waited for at once and so is
    /// never seen in two sweeps.
    pub fn sweep(&mut self) -> usize {
        let ids = platform::children().into_iter().flatten().filter(|id| Some(*id) != self.spared);
        let children = Vec::from_iter(ids.filter_map(|id| Pid::from_raw(id.try_into().ok()?)));
        let wait = |pid: Pid, more: WaitIdOptions| {
            matches!(
                waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | more),
                Ok(Some(_))
            )
        };
        for pid in self.ended.drain(..) {
            wait(pid, WaitIdOptions::empty());
        }
        let is_orphan = |pid: &Pid| getpgid(Some(*pid)).is_ok_and(|group| group != *pid);
        self.ended.extend(
            children.iter().copied().filter(is_orphan).filter(|pid| wait(*pid, WaitIdOptions::NOWAIT)),
        );
        children.len()
    }

    /// Waits a few seconds at most until every child has ended and been reaped.
    pub async fn wait_for_all(&mut self) {
        let began = std::time::Instant::now();
        while self.sweep() > 0 && began.elapsed() < LONGEST_WAIT {
            tokio::time::sleep(PAUSE).await;
        }
    }
}
