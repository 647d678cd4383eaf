//! The steps of a history that change the client's environment: time passes, people decide, the
//! service's settings change, the gateway misbehaves, and disks fill up or are lost.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mandaitor_mock_server::{Fault, FaultKind};

use super::*;
use crate::gateway::Mishap;

impl World {
    pub fn restart(&mut self) {
        if let Some(place) = &self.place {
            let journal = place.journal();
            self.agent = self.gateway.agent(&self.clock).journal(journal).build().unwrap();
            self.history.push("restart".to_owned());
        }
    }

    pub async fn lose_the_journal(&mut self) -> Verdict {
        self.gateway.deliver_late_requests().await;
        self.check().await?;
        self.history.push("the journal is lost".to_owned());
        match &self.place {
            Some(place) => place.wipe(),
            None => {
                self.agent =
                    self.gateway.agent(&self.clock).journal(Journal::memory()).build().unwrap()
            }
        }
        self.restart();
        self.truth.lose_the_journal();
        Ok(())
    }

    pub fn lose_the_folder(&mut self) {
        self.history.push("the list's folder is lost".to_owned());
        self.list_folder = TempDir::new().unwrap();
        self.truth.lose_the_folder();
    }

    /// Returns the folders in which the journal and the list stage their writes.
    pub fn disks(&self) -> Vec<PathBuf> {
        let mut disks = vec![self.list_folder.path().join(".mandaitor/staging")];
        if let Some(Place::Folder(parent)) = &self.place {
            disks.push(parent.path().join("journal/staging"));
        }
        disks
    }

    pub async fn let_time_pass(&mut self) {
        let seconds = self.pick(&[5, 90, 90, 2 * HOUR, 2 * HOUR, 13 * HOUR, DAY + HOUR, 2 * DAY]);
        self.history.push(format!("{seconds} s pass"));
        self.clock.sleep(Duration::from_secs(seconds)).await;
    }

    pub fn disturb_the_clock(&mut self) {
        if self.random.u8(..3) == 0 {
            // Imitate a suspended machine: time passes at the service, but not on the machine's
            // clocks.
            self.mock.advance(Duration::from_secs(DAY + HOUR)).unwrap();
            self.clock_error.fetch_sub((DAY + HOUR) as i64, Ordering::Relaxed);
        } else {
            let days = self.pick(&[-400, -2, 0, 2, 100, 400]);
            self.clock_error.store(days * DAY as i64, Ordering::Relaxed);
        }
        self.history.push(format!("the clock is {:?} s ahead", self.clock_error));
    }

    pub async fn decide_approvals(&mut self) {
        let approver = self.mock.approver();
        for consent in approver.pending_consents().await.unwrap().items {
            let card = consent.execution.unwrap();
            let approval = ApprovalDecision::approve(card.approval_digest.unwrap());
            let decision = self.pick(&[approval, ApprovalDecision::reject()]);
            self.history.push(format!("{:?} gets {decision:?}", card.execution_id));
            // A fault that is armed in the mock may refuse the decision.
            approver.decide(&card.execution_id.unwrap(), &decision).await.ok();
        }
    }

    pub fn change_the_service(&mut self) {
        let limit = self.pick(&[None, Some(0), Some(1), Some(3)]);
        let reads_count = self.random.bool();
        let approvals = self.pick(&[0, 20, 20]);
        let behavior = self.pick(&[Behavior::Normal, Behavior::Inconclusive]);
        self.history.push(format!("limit {limit:?}, {approvals} approvals, 1 is {behavior:?}"));
        self.mock.edit_requisition(STAYS_UNKNOWN, behavior).unwrap();
        self.mock
            .configure(|settings| {
                settings.rate_limit_per_minute = limit;
                settings.rate_limit_reads = reads_count;
                settings.approvals_per_day = approvals;
            })
            .unwrap();
    }

    /// Plans random mishaps in the gateway, and a random fault in the mock.
    ///
    /// Pass `may_hang: false` if several calls run at once. A hang ends only when its call is
    /// dropped, and that would drop the other calls too.
    pub fn arm_mishaps(&mut self, may_hang: bool) {
        let mut posts = self.some_mishaps();
        let mut reads = self.some_mishaps();
        if !may_hang {
            posts.retain(|mishap| !matches!(mishap, Mishap::Hang { .. }));
            reads.retain(|mishap| !matches!(mishap, Mishap::Hang { .. }));
        }
        if self.random.u8(..4) == 0 {
            posts =
                vec![
                    self.pick(&[Mishap::DropRequest, Mishap::DropRequest, Mishap::DropResponse]);
                    20
                ];
        }
        let refusal = self.pick(&[FaultKind::TargetUnavailable, FaultKind::RateLimited]);
        let refusal = Fault::times(refusal, self.pick(&[0, 0, 0, 1, 5]));
        self.history.push(format!("  {posts:?} {reads:?} {refusal:?}"));
        self.mock.arm(refusal).unwrap();
        self.gateway.script().posts = posts.into();
        self.gateway.script().reads = reads.into();
    }

    fn some_mishaps(&mut self) -> Vec<Mishap> {
        let mut mishaps = Vec::new();
        for _ in 0..self.pick(&[0, 0, 0, 1, 1, 2, 5, 9]) {
            let forwarded = self.random.bool();
            let common = self.pick(&[200, 302, 400, 401, 403, 404, 408, 409, 429, 502, 503, 504]);
            mishaps.push(match self.random.u8(..12) {
                0 | 1 => Mishap::DropRequest,
                2 | 3 => Mishap::DropResponse,
                4 | 5 => Mishap::Duplicate,
                6 => Mishap::Late,
                7 => Mishap::Hang { forwarded },
                8 => Mishap::Page { status: self.random.u16(200..600), forwarded },
                9 => Mishap::None,
                _ => Mishap::Page { status: common, forwarded },
            });
        }
        mishaps
    }
}

/// Imitates a full disk until it is dropped: writes fail, and reads still work. It does so by
/// replacing the staging folder with a file.
pub struct FullDisk(PathBuf);

impl FullDisk {
    pub fn at(staging: PathBuf) -> Self {
        // Loop, because a write on another thread may recreate the folder between these two calls.
        while staging.is_dir() {
            fs::remove_dir_all(&staging).ok();
            fs::write(&staging, "").ok();
        }
        Self(staging)
    }
}

impl Drop for FullDisk {
    fn drop(&mut self) {
        if fs::remove_file(&self.0).is_ok() {
            fs::create_dir(&self.0).ok();
        }
    }
}
