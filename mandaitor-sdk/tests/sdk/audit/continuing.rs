//! An export that goes on from an earlier one.

use std::path::{Path, PathBuf};

use mandaitor_sdk::audit::{Export, ExportError};

use super::*;

struct Nights {
    mock: MockTenant,
    exporter: Exporter,
    parent: tempfile::TempDir,
    folders: Vec<PathBuf>,
    next_record: u32,
}

impl Nights {
    fn new(mock: &MockTenant, client: TenantClient) -> Self {
        mock.configure(|it| it.rate_limit_per_minute = None).unwrap();
        let tenant = mock.clone();
        let clock = Clock::system().with_time_of_day(move || tenant.now().unwrap());
        let exporter = Exporter::new(client, mock.verifier()).clock(clock);
        let parent = tempfile::tempdir().unwrap();
        Self { mock: mock.clone(), exporter, parent, folders: Vec::new(), next_record: 1 }
    }

    async fn release(&mut self, count: u32) {
        let agent = self.mock.agent();
        for number in self.next_record..self.next_record + count {
            self.mock.edit_requisition(&number.to_string(), eur("1")).unwrap();
            let _ = agent.execute(&release(&number.to_string())).await.unwrap();
        }
        self.next_record += count;
    }

    async fn try_export(&mut self) -> Result<Export, ExportError> {
        let folder = self.parent.path().join(self.folders.len().to_string());
        let export = match self.folders.last() {
            Some(earlier) => self.exporter.export_after(earlier, None, &folder).await?,
            None => self.exporter.export(Period::default(), &folder).await?,
        };
        self.folders.push(folder);
        Ok(export)
    }

    /// Exports, and requires that the export passes by itself.
    async fn export(&mut self) -> (Export, Audit) {
        let export = self.try_export().await.unwrap();
        let auditor = Auditor::new(self.mock.verifier()).digest(&export.digest);
        let audit = auditor.verify(self.last()).await.unwrap();
        assert!(audit.passes(), "{:#?}", Vec::from_iter(audit.exceptions()));
        (export, audit)
    }

    fn last(&self) -> &Path {
        self.folders.last().unwrap()
    }

    fn edit_manifest(&self, pointer: &str, value: impl Into<Value>) {
        let path = self.last().join(MANIFEST);
        let manifest = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        std::fs::write(path, with(manifest, pointer, value.into()).to_string()).unwrap();
    }
}

#[tokio::test]
async fn each_export_equals_a_fresh_one_of_its_period_and_names_the_one_before() {
    let (_server, mock) = skipping_mock();
    let mandate_id = mock.fixture().mandate_id.clone().unwrap();
    let mut nights = Nights::new(&mock, mock.admin());
    let mut digest = nights.export().await.0.digest;
    let mut waiting = None;
    let mut released = Vec::new();
    for night in 0..6 {
        pass_time(&mock);
        match night {
            0 => {
                mock.admin().suspend_mandate(&mandate_id).await.unwrap();
                mock.admin().reactivate_mandate(&mandate_id).await.unwrap();
            }
            1 => waiting = Some(request(&mock, NEEDS_APPROVAL).await),
            4 => _ = approve(&mock, waiting.as_ref().unwrap()).await,
            _ => {}
        }
        // Nothing happens on one of the days.
        nights.release(if night == 3 { 0 } else { 2 }).await;
        pass_time(&mock);
        let (export, audit) = nights.export().await;
        assert_eq!(export.manifest.after, Some(digest));
        assert_eq!(export.read_from_the_beginning, None);
        assert_eq!(audit.mandates[0].changes.len(), 3);
        let period = export.manifest.period;
        let releases = audit.rows.iter().filter(|row| row.is_released_in(&period));
        released.extend(releases.map(|row| row.record.clone().unwrap()));

        let mut fresh = Files::export(&mock, mock.admin(), period).await;
        let mut continued = Files::read(&mock, nights.last());
        for name in [EVENTS, EXECUTIONS, MANDATE_EVENTS, MANDATES, PROOFS] {
            assert_eq!(continued.file(name), fresh.file(name), "{name} of night {night}");
        }
        digest = export.digest;
    }
    let written =
        Vec::from_iter(mock.writes().unwrap().into_iter().map(|it| it.purchase_requisition));
    released.sort();
    assert_eq!(released.len(), 11);
    assert_eq!(BTreeSet::from_iter(released), BTreeSet::from_iter(written));
}

#[tokio::test]
async fn the_calls_grow_only_with_what_is_new() {
    let (_server, mock) = skipping_mock();
    let mut nights = Nights::new(&mock, mock.admin());
    request(&mock, NEEDS_APPROVAL).await;
    nights.release(210).await;
    nights.export().await;
    nights.release(1).await;
    let count = || [calls(&mock, "GET", "/v1/events"), calls(&mock, "GET", "/v1/tenants")];
    let before = count();
    let (_, audit) = nights.export().await;
    assert_eq!(
        standings(&audit),
        [(NEEDS_APPROVAL, Standing::Pending), ("211", Standing::Verified)]
    );
    let [of_events, of_executions] = count();
    assert_eq!(of_events - before[0], 1);
    // Two pages, and the old execution that is still open.
    assert_eq!(of_executions - before[1], 3);
}

#[tokio::test]
async fn without_a_cursor_that_works_the_trail_is_read_from_its_beginning() {
    for (pointer, value, why) in [
        ("/cursor", json!("expired"), "refused the saved cursor"),
        ("/cursor", json!("c99999"), "no longer leads"),
        ("/format", json!(1), "format 1"),
    ] {
        let (_server, mock) = skipping_mock();
        let mut nights = Nights::new(&mock, mock.api_key());
        nights.release(2).await;
        nights.export().await;
        nights.edit_manifest(pointer, value);
        nights.release(1).await;
        let (export, audit) = nights.export().await;
        assert!(export.read_from_the_beginning.unwrap().contains(why), "{export:?}");
        assert_eq!(standings(&audit), [("3", Standing::Verified)]);
        assert_eq!(audit.mandates[0].changes.len(), 1);
    }
}

#[tokio::test]
async fn an_event_that_is_dated_before_the_earlier_export_falls_into_no_gap() {
    let (_server, mock) = skipping_mock();
    let mut nights = Nights::new(&mock, mock.api_key());
    nights.export().await;
    nights.edit_manifest("/exported_at", json!(mock.now().unwrap() + HOUR));
    mock.advance(Duration::from_secs(60)).unwrap();
    nights.release(1).await;
    pass_time(&mock);
    assert_eq!(standings(&nights.export().await.1), [("1", Standing::Verified)]);
}

#[tokio::test]
async fn an_export_of_another_trail_or_tenant_or_a_damaged_one_is_refused() {
    let (_server, mock) = skipping_mock();
    let mut nights = Nights::new(&mock, mock.api_key());
    nights.release(1).await;
    nights.export().await;
    mock.reset().unwrap();
    let refused = nights.try_export().await;
    assert!(matches!(refused, Err(ExportError::TrailDiffers)), "{refused:?}");

    std::fs::write(nights.last().join(EVENTS), "{}\n").unwrap();
    assert!(nights.try_export().await.unwrap_err().to_string().contains("does not end at"));
    nights.edit_manifest("/tenant_id", "tnt_other");
    assert!(nights.try_export().await.unwrap_err().to_string().contains("tnt_other"));
    assert_eq!(nights.parent.path().read_dir().unwrap().count(), 1);
}
