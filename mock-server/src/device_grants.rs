//! The state of sign-ins by the OAuth device flow (RFC 8628), in which a person confirms in a
//! browser the code that their terminal shows.
//!
//! The grants are kept only in memory. `console::device` has the flow's routes.

use std::collections::VecDeque;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};

use crate::domain::people::PersonClaims;
use crate::keys::{random_secret, same_secret};
use crate::sync::lock;

pub(crate) const LIFETIME: SignedDuration = SignedDuration::from_mins(10);
/// Anyone can start a grant, so their number is limited. A new grant evicts the oldest.
const MAX_GRANTS: usize = 1000;
/// There are no vowels, so that a code cannot spell a word (RFC 8628 §6.1).
const USER_CODE_LETTERS: &[u8] = b"BCDFGHJKLMNPQRSTVWXZ";

/// The server's grants, newest first.
#[derive(Default)]
pub(crate) struct DeviceGrants(Mutex<VecDeque<DeviceGrant>>);

#[derive(Clone)]
pub(crate) struct DeviceGrant {
    /// The secret with which the terminal polls.
    pub device_code: String,
    /// The short code that the person enters in the browser.
    pub user_code: String,
    pub client_id: String,
    pub tenant_id: String,
    expires_at: Timestamp,
    pub status: GrantStatus,
    /// Whether the terminal has received the person's decision. The grant is kept afterwards, so
    /// that the page can still show the result.
    is_redeemed: bool,
}

#[derive(Clone)]
pub(crate) enum GrantStatus {
    Pending,
    Declined,
    SignedIn(PersonClaims),
}

impl DeviceGrants {
    pub fn start(&self, client_id: &str, tenant_id: &str) -> DeviceGrant {
        let letter =
            |byte: u8| char::from(USER_CODE_LETTERS[usize::from(byte) % USER_CODE_LETTERS.len()]);
        let mut user_code: String = random_secret().bytes().take(8).map(letter).collect();
        user_code.insert(4, '-');
        let grant = DeviceGrant {
            device_code: random_secret(),
            user_code,
            client_id: client_id.to_owned(),
            tenant_id: tenant_id.to_owned(),
            expires_at: Timestamp::now() + LIFETIME,
            status: GrantStatus::Pending,
            is_redeemed: false,
        };
        let mut grants = lock(&self.0);
        grants.truncate(MAX_GRANTS - 1);
        grants.push_front(grant.clone());
        grant
    }

    /// Returns the unexpired grant with this user code. Case, hyphens and spaces are ignored.
    pub fn find(&self, typed: &str) -> Option<DeviceGrant> {
        let normalize = |code: &str| code.replace(['-', ' '], "").to_uppercase();
        let typed = normalize(typed);
        let grants = lock(&self.0);
        let grant = grants.iter().find(|grant| normalize(&grant.user_code) == typed)?;
        grant.is_unexpired().then(|| grant.clone())
    }

    /// Records the person's decision, unless the grant is decided already. Returns the resulting
    /// status, or `None` if the grant is unknown.
    pub fn decide(&self, device_code: &str, status: GrantStatus) -> Option<GrantStatus> {
        let mut grants = lock(&self.0);
        let grant = grants.iter_mut().find(|grant| grant.device_code == device_code)?;
        if matches!(grant.status, GrantStatus::Pending) {
            grant.status = status;
        }
        Some(grant.status.clone())
    }

    /// Returns the status for a terminal that polls, or `None` if the grant is unknown, expired or
    /// redeemed. Returning a decision redeems the grant.
    pub fn poll(&self, device_code: &str) -> Option<GrantStatus> {
        let mut grants = lock(&self.0);
        let grant = grants.iter_mut().find(|grant| same_secret(&grant.device_code, device_code))?;
        if grant.is_redeemed || !grant.is_unexpired() {
            return None;
        }
        grant.is_redeemed = !matches!(grant.status, GrantStatus::Pending);
        Some(grant.status.clone())
    }
}

impl DeviceGrant {
    fn is_unexpired(&self) -> bool {
        Timestamp::now() < self.expires_at
    }
}
