//! Identifies who makes a call, and checks that they have the right to make it.

use std::marker::PhantomData;

use mandaitor_sdk::model::{ErrorCode, Subject};

use super::rows::{Role, Session};
use super::{Refusal, Result};

/// An authenticated caller.
#[derive(Clone, Debug)]
pub(crate) enum Caller {
    Agent(Session),
    ApiKey,
    Person { subject_id: String, role: Role, mfa: bool },
}

impl Caller {
    /// Returns the caller as the actor of an audit event.
    pub fn subject(&self) -> Subject {
        match self {
            Self::Agent(session) => Subject::agent(&session.agent_did),
            Self::ApiKey => Subject::of_type("API_KEY", self.subject_id()),
            Self::Person { subject_id, .. } => Subject::person(subject_id),
        }
    }

    pub fn subject_id(&self) -> &str {
        match self {
            Self::Agent(session) => &session.agent_did,
            Self::ApiKey => "api-key",
            Self::Person { subject_id, .. } => subject_id,
        }
    }

    pub fn has_mfa(&self) -> bool {
        matches!(self, Self::Person { mfa: true, .. })
    }

    /// Returns the least privileged role that has the right `R`.
    pub fn minimum_role<R: Right>() -> Role {
        for role in [Role::Viewer, Role::Member] {
            let person = Self::Person { subject_id: String::new(), role, mfa: true };
            if person.allowed::<R>().is_ok() {
                return role;
            }
        }
        Role::TenantAdmin
    }

    /// Checks that the caller has the right `R`, and fails with 403 if not.
    pub fn allowed<R: Right>(self) -> Result<Allowed<R>> {
        if R::PERSON_ONLY && !matches!(self, Self::Person { .. }) {
            let message = "Only a person can do this, from their own signed-in session";
            return Err(Refusal::new(403, ErrorCode::NotAPerson, message));
        }
        if let Some(scope) = R::SCOPE
            && !self.scopes().contains(&scope)
        {
            return Err(Refusal::new(403, ErrorCode::Forbidden, format!("This needs {scope}")));
        }
        Ok(Allowed(self, PhantomData))
    }

    fn scopes(&self) -> &'static [&'static str] {
        match self {
            Self::Agent(_) => &[],
            Self::ApiKey => &["mandates:read", "mandates:write", "verify"],
            Self::Person { role: Role::Viewer, .. } => &["tenant:read", "mandates:read"],
            Self::Person { role: Role::Member, .. } => {
                &["tenant:read", "mandates:read", "mandates:write"]
            }
            Self::Person { role: Role::TenantAdmin, .. } => {
                &["tenant:read", "tenant:write", "mandates:read", "mandates:write", "verify"]
            }
        }
    }
}

/// A caller who has the right `R`. Only [`Caller::allowed`] creates one.
///
/// Operations take this type, so the API and the console cannot differ on who may call them.
pub(crate) struct Allowed<R>(Caller, PhantomData<R>);

impl<R> std::ops::Deref for Allowed<R> {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}

/// What an operation requires of its caller.
pub(crate) trait Right: Send + Sync + 'static {
    /// The scope that the caller must have, if any.
    const SCOPE: Option<&'static str>;
    /// Whether agents and API keys are refused, whatever their scopes.
    const PERSON_ONLY: bool;
}

macro_rules! rights {
    ($($name:ident: $scope:expr, person_only = $person_only:expr;)+) => {$(
        pub(crate) struct $name;

        impl Right for $name {
            const SCOPE: Option<&'static str> = $scope;
            const PERSON_ONLY: bool = $person_only;
        }
    )+};
}

// `Decide` is the right to decide a consent, which each operation then limits to its approver.
// `Resolve` is the right to declare the outcome of an `UNKNOWN` execution, and `Verify` is the
// right to call `/verify`.
rights! {
    Anyone: None, person_only = false;
    Decide: None, person_only = true;
    Verify: Some("verify"), person_only = false;
    MandatesRead: Some("mandates:read"), person_only = false;
    MandatesWrite: Some("mandates:write"), person_only = false;
    ApproveMandate: Some("mandates:write"), person_only = true;
    TenantRead: Some("tenant:read"), person_only = false;
    TenantWrite: Some("tenant:write"), person_only = false;
    Resolve: Some("tenant:write"), person_only = true;
}
