//! Sign-ins by a code (RFC 8628) that wait for a person. They do not outlast a restart.

use std::collections::VecDeque;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};

use crate::domain::people::PersonClaims;
use crate::keys::{random_secret, same_secret};
use crate::sync::lock;

pub(crate) const LIFETIME: SignedDuration = SignedDuration::from_mins(10);
/// Anyone can start one, so the oldest gives way.
const MOST_GRANTS: usize = 1000;
/// No vowels, so that a code spells nothing (RFC 8628 §6.1).
const LETTERS: &[u8] = b"BCDFGHJKLMNPQRSTVWXZ";

#[derive(Default)]
pub(crate) struct DeviceGrants(Mutex<VecDeque<DeviceGrant>>);

#[derive(Clone)]
pub(crate) struct DeviceGrant {
    pub device_code: String,
    pub user_code: String,
    pub client_id: String,
    pub tenant_id: String,
    expires_at: Timestamp,
    pub answer: Answer,
    /// The terminal has had its answer. The grant stays, so that the page can still show it.
    is_redeemed: bool,
}

#[derive(Clone)]
pub(crate) enum Answer {
    Pending,
    Declined,
    SignedIn(PersonClaims),
}

impl DeviceGrants {
    pub fn start(&self, client_id: &str, tenant_id: &str) -> DeviceGrant {
        let letter = |byte: u8| char::from(LETTERS[usize::from(byte) % LETTERS.len()]);
        let mut user_code: String = random_secret().bytes().take(8).map(letter).collect();
        user_code.insert(4, '-');
        let grant = DeviceGrant {
            device_code: random_secret(),
            user_code,
            client_id: client_id.to_owned(),
            tenant_id: tenant_id.to_owned(),
            expires_at: Timestamp::now() + LIFETIME,
            answer: Answer::Pending,
            is_redeemed: false,
        };
        let mut grants = lock(&self.0);
        grants.truncate(MOST_GRANTS - 1);
        grants.push_front(grant.clone());
        grant
    }

    /// The one with this code, however it was typed, unless it has expired.
    pub fn find(&self, typed: &str) -> Option<DeviceGrant> {
        let letters = |code: &str| code.replace(['-', ' '], "").to_uppercase();
        let typed = letters(typed);
        let grants = lock(&self.0);
        let grant = grants.iter().find(|grant| letters(&grant.user_code) == typed)?;
        grant.is_current().then(|| grant.clone())
    }

    /// Only the first answer counts, and that one is given back.
    pub fn answer(&self, device_code: &str, answer: Answer) -> Option<Answer> {
        let mut grants = lock(&self.0);
        let grant = grants.iter_mut().find(|it| it.device_code == device_code)?;
        if matches!(grant.answer, Answer::Pending) {
            grant.answer = answer;
        }
        Some(grant.answer.clone())
    }

    /// `None` if it is unknown or has expired. An answer is given out once.
    pub fn poll(&self, device_code: &str) -> Option<Answer> {
        let mut grants = lock(&self.0);
        let grant = grants.iter_mut().find(|it| same_secret(&it.device_code, device_code))?;
        if grant.is_redeemed || !grant.is_current() {
            return None;
        }
        grant.is_redeemed = !matches!(grant.answer, Answer::Pending);
        Some(grant.answer.clone())
    }
}

impl DeviceGrant {
    fn is_current(&self) -> bool {
        Timestamp::now() < self.expires_at
    }
}
