//! Adds people to a tenant, issues their tokens, and turns a token's claims into a caller.

use jiff::Timestamp;
use mandaitor_sdk::internal::is_person_subject_id;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::caller::Caller;
use super::refusal::Problems;
use super::{Result, Tenant};

pub(crate) use super::rows::Person;
pub use super::rows::{Role, SignedIn};

/// A person's token lasts a year by default, so that it stays valid throughout a test, and for as
/// long as most data folders are kept.
const DEFAULT_TOKEN_TTL_SECONDS: i64 = 365 * 24 * 3600;
/// The `typ` header of a person's token.
pub(crate) const PERSON_TOKEN_TYPE: &str = "JWT";

/// A person to sign in. If `subject_id` names an existing person, a field that is `None` keeps its
/// value.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewPerson {
    /// A new person is a `member` unless this is set.
    pub role: Option<Role>,
    /// Whether this sign-in used MFA.
    pub mfa: bool,
    /// `cognito:<id>` or `oidc:<prefix>:<sub>`; a new one unless set.
    #[schema(pattern = "^(cognito|oidc:[^:]+):.+$", max_length = 256)]
    pub subject_id: Option<String>,
    /// Their sign-in address.
    #[schema(min_length = 1, max_length = 256)]
    pub email: Option<String>,
    /// Whether `email` is verified; true for a new address unless set.
    pub email_verified: Option<bool>,
    /// The address on their role assignment.
    #[schema(min_length = 1, max_length = 256)]
    pub role_email: Option<String>,
    /// How long the token lasts, in real time; a year unless set. Below 0, it has expired.
    pub token_ttl_seconds: Option<i32>,
}

/// The claims of a person's token, which is also their OpenID Connect ID token.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PersonClaims {
    pub iss: String,
    pub sub: String,
    pub aud: String,
    pub tenant_id: String,
    /// The authentication methods, which include `mfa` after a sign-in with MFA.
    pub amr: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonce: Option<String>,
    pub iat: i64,
    pub exp: i64,
}

impl Tenant {
    /// Adds a person, or updates the one with the same subject id, and returns a new token for
    /// them.
    pub fn add_person(&mut self, new: NewPerson) -> Result<SignedIn> {
        let subject_id =
            new.subject_id.unwrap_or_else(|| format!("cognito:{}", ulid::Ulid::generate()));
        let mut problems = Problems::default();
        let form = "must be cognito:<id> or oidc:<prefix>:<sub>";
        problems.require(is_person_subject_id(&subject_id), "/subject_id", form);
        problems.check_length("/subject_id", Some(&subject_id), 1..=256);
        problems.check_length("/email", new.email.as_deref(), 1..=256);
        problems.check_length("/role_email", new.role_email.as_deref(), 1..=256);
        problems.into_result()?;

        let known = self.people.get(&subject_id).cloned().unwrap_or_default();
        let person = Person {
            subject_id: subject_id.clone(),
            role: new.role.unwrap_or(known.role),
            email_verified: new
                .email_verified
                .unwrap_or(new.email.is_some() || known.email_verified),
            email: new.email.or(known.email),
            role_email: new.role_email.or(known.role_email),
        };
        let lifetime = new.token_ttl_seconds.map_or(DEFAULT_TOKEN_TTL_SECONDS, i64::from);
        let claims = self.new_person_claims(&person, new.mfa, lifetime);
        self.people.put(person);
        Ok(SignedIn {
            subject_id,
            token: self.site.keys.sign_as_provider(PERSON_TOKEN_TYPE, &claims),
        })
    }

    /// Returns the claims for a new token, which expires in real time.
    pub fn new_person_claims(
        &self,
        person: &Person,
        mfa: bool,
        lifetime_seconds: i64,
    ) -> PersonClaims {
        let now = Timestamp::now().as_second();
        let mut amr = vec!["pwd".to_owned()];
        if mfa {
            amr.push("mfa".to_owned());
        }
        PersonClaims {
            iss: self.site.base_url.to_string(),
            sub: person.subject_id.clone(),
            aud: "mandaitor".to_owned(),
            tenant_id: self.id.clone(),
            amr,
            email: person.email.clone(),
            nonce: None,
            iat: now,
            exp: now + lifetime_seconds,
        }
    }

    /// Returns the caller that a verified token stands for, or `None` if the person is unknown.
    ///
    /// The role is not in the token, so a change of role also applies to tokens that were issued
    /// earlier.
    pub fn caller_from_claims(&self, claims: &PersonClaims) -> Option<Caller> {
        Some(Caller::Person {
            subject_id: claims.sub.clone(),
            role: self.people.get(&claims.sub)?.role,
            mfa: claims.amr.iter().any(|method| method == "mfa"),
        })
    }
}
