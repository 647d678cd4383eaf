//! The state that all requests share: the server's tenants, each behind its own lock.
//!
//! The API, the console and the controls all reach a tenant through [`TenantCell::run`], which also
//! saves the tenant's changes to the data folder.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use mandaitor_sdk::model::ErrorCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::MockError;
use crate::device_grants::DeviceGrants;
use crate::domain::{Refusal, Result, Tenant, new_id};
use crate::site::Site;
use crate::store::Disk;
use crate::submissions::Submissions;
use crate::sync::lock;
use crate::token_verifier::TokenVerifier;

const MAX_LOGGED_CALLS: usize = 1000;

/// The state of one running server.
pub(crate) struct Service {
    pub site: Arc<Site>,
    pub token_verifier: TokenVerifier,
    pub device_grants: DeviceGrants,
    /// The secret that guards the control routes and the console, if the server has one.
    pub control_token: Option<String>,
    pub default_tenant: Arc<TenantCell>,
    tenants: Mutex<BTreeMap<String, Arc<TenantCell>>>,
    disk: Option<Arc<Disk>>,
}

/// A tenant behind its lock, together with the state that is kept only in memory.
pub(crate) struct TenantCell {
    pub id: String,
    tenant: Mutex<Tenant>,
    /// A copy of how far the tenant's clock is ahead of the real time. Clients' clocks read this
    /// copy, so they do not wait for the tenant's lock.
    pub clock_ahead: Arc<Mutex<Duration>>,
    pub submissions: Submissions,
    log: Mutex<VecDeque<LoggedCall>>,
    /// Set while commits fail, so that the failure is printed to stderr only once.
    has_reported_disk_error: AtomicBool,
    disk: Option<Arc<Disk>>,
}

/// A call to the API. It holds no credential, query or body, although `reason` may quote an invalid
/// part of the request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LoggedCall {
    /// When it was answered, in real time.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// Its `x-request-id`.
    pub request_id: String,
    /// The HTTP method.
    pub method: String,
    /// The path.
    pub path: String,
    /// The HTTP status. `None` if the connection was dropped.
    pub status: Option<u16>,
    /// The error code, or the fault that struck.
    pub error: Option<String>,
    /// Exactly why it was refused.
    pub reason: Option<String>,
}

impl Service {
    /// Loads the tenants on `disk`. Creates a default tenant unless one of them has `default_id`.
    pub fn open(
        site: Site,
        control_token: Option<String>,
        disk: Option<Arc<Disk>>,
        default_id: Option<&str>,
    ) -> Result<Self, MockError> {
        let site = Arc::new(site);
        let mut tenants = BTreeMap::new();
        if let Some(disk_to_load) = &disk {
            for tenant in load_tenants(disk_to_load, &site)? {
                tenants.insert(tenant.id.clone(), TenantCell::new(tenant, &disk));
            }
        }
        let default_tenant = match default_id.and_then(|id| tenants.get(id)) {
            Some(known) => known.clone(),
            None => TenantCell::create(&site, &disk, false)?,
        };
        tenants.insert(default_tenant.id.clone(), default_tenant.clone());
        let token_verifier = TokenVerifier::new(&site)?;
        Ok(Self {
            site,
            token_verifier,
            device_grants: DeviceGrants::default(),
            control_token,
            default_tenant,
            tenants: Mutex::new(tenants),
            disk,
        })
    }

    pub fn tenant(&self, id: &str) -> Result<Arc<TenantCell>> {
        lock(&self.tenants).get(id).cloned().ok_or_else(|| Refusal::not_found("tenant"))
    }

    pub fn tenant_ids(&self) -> Vec<String> {
        lock(&self.tenants).keys().cloned().collect()
    }

    /// Adds a tenant with the fixture or, if `empty`, with only its people and its API key.
    pub fn add_tenant(&self, empty: bool) -> Result<Arc<TenantCell>> {
        let cell = TenantCell::create(&self.site, &self.disk, empty)?;
        lock(&self.tenants).insert(cell.id.clone(), cell.clone());
        Ok(cell)
    }
}

impl TenantCell {
    fn new(tenant: Tenant, disk: &Option<Arc<Disk>>) -> Arc<Self> {
        Arc::new(Self {
            id: tenant.id.clone(),
            clock_ahead: Arc::new(Mutex::new(tenant.data.config.clock_ahead)),
            tenant: Mutex::new(tenant),
            submissions: Submissions::default(),
            log: Mutex::default(),
            has_reported_disk_error: AtomicBool::new(false),
            disk: disk.clone(),
        })
    }

    fn create(site: &Arc<Site>, disk: &Option<Arc<Disk>>, empty: bool) -> Result<Arc<Self>> {
        let cell = Self::new(Tenant::blank(new_id("tnt"), site.clone()), disk);
        cell.run(|tenant| tenant.initialize(empty))?;
        Ok(cell)
    }

    /// Locks the tenant, runs the timers that are due, runs `operation`, and commits the changes.
    /// Every access to a tenant goes through this method.
    ///
    /// The changes are committed even if `operation` fails, because a refused call can change state
    /// too. The result is returned only after the commit, so no response reports an unsaved change.
    pub fn run<T>(&self, operation: impl FnOnce(&mut Tenant) -> Result<T>) -> Result<T> {
        let mut tenant = lock(&self.tenant);
        tenant.run_due_timers();
        let result = operation(&mut tenant);
        *lock(&self.clock_ahead) = tenant.data.config.clock_ahead;
        self.commit(&mut tenant)?;
        result
    }

    /// Like [`run`](Self::run), for an operation that only reads and cannot fail.
    pub fn read<T>(&self, reader: impl FnOnce(&Tenant) -> T) -> Result<T> {
        self.run(|tenant| Ok(reader(tenant)))
    }

    pub fn reset(&self) -> Result<()> {
        lock(&self.log).clear();
        self.run(Tenant::reset)
    }

    pub fn log_call(&self, call: LoggedCall) {
        let mut log = lock(&self.log);
        if log.len() == MAX_LOGGED_CALLS {
            log.pop_front();
        }
        log.push_back(call);
    }

    /// Returns the call log, oldest call first.
    pub fn logged_calls(&self) -> Vec<LoggedCall> {
        lock(&self.log).iter().cloned().collect()
    }

    /// Writes the tenant's changed tables to the data folder, if the server has one.
    ///
    /// If the write fails, the tables stay marked as changed. Every later call then tries again,
    /// and fails until the write succeeds.
    fn commit(&self, tenant: &mut Tenant) -> Result<()> {
        let mut tables = tenant.tables();
        if let Some(disk) = &self.disk
            && tables.iter().any(|(_, table)| table.is_changed())
        {
            disk.commit(&self.id, &tables).map_err(|error| self.report_disk_error(&error))?;
            self.has_reported_disk_error.store(false, Ordering::Relaxed);
        }
        for (_, table) in &mut tables {
            table.mark_committed();
        }
        Ok(())
    }

    /// Returns the 500 for a failed commit, and prints the first of a series of failures to stderr.
    fn report_disk_error(&self, error: &MockError) -> Refusal {
        let cause = std::error::Error::source(error).map(ToString::to_string).unwrap_or_default();
        let message = format!(
            "{error}: {cause}. The tenant answers again once the folder can be written. Check then whether this call took effect"
        );
        if !self.has_reported_disk_error.swap(true, Ordering::Relaxed) {
            writeln!(std::io::stderr(), "mandaitor mock, {}: {message}.", self.id).ok();
        }
        Refusal::new(500, ErrorCode::InternalError, message)
    }
}

impl From<Refusal> for MockError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.explanation())
    }
}

fn load_tenants(disk: &Disk, site: &Arc<Site>) -> Result<Vec<Tenant>, MockError> {
    let mut tenants = BTreeMap::new();
    disk.read_rows(|id, name, position, json| {
        let tenant = tenants
            .entry(id.to_owned())
            .or_insert_with(|| Tenant::blank(id.to_owned(), site.clone()));
        let table = tenant.tables().into_iter().find(|(known, _)| *known == name);
        let (_, table) = table.ok_or_else(|| format!("it has an unknown table, {name}"))?;
        Ok(table.load(position, json)?)
    })?;
    tenants.values_mut().for_each(Tenant::resume_after_load);
    Ok(tenants.into_values().collect())
}
