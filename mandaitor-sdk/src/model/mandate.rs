//! Mandates as the API sends them, and the builder for a new one. `mandate_rules` interprets their
//! constraints.

use serde_json::{Map, Value, json};

use super::wire::{wire_enum, wire_object};
use super::{AgentDid, MandateId, Money, RELEASE_ACTION, Time};

wire_object! {
    /// A person's permission for an agent: which actions it may perform, on which resources, and
    /// within which limits.
    Mandate
    required {
        /// The mandate's id, which is opaque.
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        mandate_id: MandateId,
    }
    optional {
        /// The tenant that the mandate belongs to.
        tenant_id: String,
        /// The person who grants the mandate. They also approve its executions, unless it names
        /// another approver.
        principal: Subject,
        /// The agent that the mandate is granted to, named by its DID.
        delegate: Subject,
        /// The actions and resources that the mandate covers.
        scope: Scope,
        /// The limits, as JSON. [`Mandate::limits`] parses them.
        constraints: Value,
        /// When the mandate expires. If `constraints` has an expiry too, the earlier one applies.
        expires_at: Time,
        /// Whether the mandate is in force, and otherwise why not.
        status: MandateStatus,
        /// Whether the mandate needed a person's approval before it became active.
        require_approval: bool,
        /// The person or API key that created the mandate.
        created_by: Subject,
        /// The person who approved the mandate, if it needed approval.
        approved_by: Subject,
        /// Any data that the creator attaches to the mandate.
        metadata: Value,
        /// When the mandate was created.
        created_at: Time,
        /// When the mandate last changed.
        updated_at: Time,
    }
}

wire_enum! {
    /// The status of a mandate.
    MandateStatus {
        PendingApproval = "PENDING_APPROVAL",
        Active = "ACTIVE",
        Suspended = "SUSPENDED",
        Revoked = "REVOKED",
        Expired = "EXPIRED",
    }
}

wire_object! {
    /// A person, an agent or an API key.
    Subject
    required {
        /// The canonical subject id, or an agent's DID.
        subject_id: String,
    }
    optional {
        /// The kind of subject, such as `NATURAL_PERSON` or `AGENT`.
        r#type: String,
        /// The subject's name, for display.
        display_name: String,
        /// The identity provider that the subject signs in with.
        identity_provider: String,
        /// A hash of the token that the subject signed in with.
        identity_token_hash: String,
    }
}

impl Subject {
    /// Names a person by their subject id, such as `cognito:<id>` or `oidc:<prefix>:<sub>`.
    pub fn person(subject_id: impl Into<String>) -> Self {
        Self::of_type("NATURAL_PERSON", subject_id)
    }

    /// Names an agent by its DID.
    pub fn agent(did: impl Into<String>) -> Self {
        Self::of_type("AGENT", did)
    }

    /// Names a subject of any type, such as `API_KEY`.
    pub fn of_type(kind: &str, subject_id: impl Into<String>) -> Self {
        Self { subject_id: subject_id.into(), r#type: Some(kind.to_owned()), ..Self::default() }
    }
}

wire_object! {
    /// The actions and resources that a mandate covers.
    Scope
    optional {
        /// The business actions. An execution needs its action's exact name here, and not a
        /// pattern.
        actions: Vec<String>,
        /// The patterns of the resources that the mandate covers.
        resources: Vec<String>,
        /// Whether the mandate grants or forbids these actions.
        effect: Effect,
        /// Further conditions. Executions do not support them, so a request under a mandate that
        /// has any is denied.
        conditions: Value,
    }
}

wire_enum! {
    /// Whether a mandate grants or forbids.
    Effect {
        Allow = "ALLOW",
        Deny = "DENY",
    }
}

wire_object! {
    /// A mandate to create.
    NewMandate
    required {
        /// The person who grants the mandate.
        principal: Subject,
        /// The agent that the mandate is granted to.
        delegate: Subject,
        /// The actions and resources that the mandate covers.
        scope: Scope,
    }
    optional {
        /// The limits, as JSON. The builder methods set those that executions support.
        constraints: Value,
        /// When the mandate expires. If `constraints` has an expiry too, the earlier one applies.
        expires_at: Time,
        /// Whether a person must approve the mandate before it becomes active. A mandate that an
        /// API key creates needs this to allow executions.
        require_approval: bool,
        /// Any data that the creator attaches to the mandate.
        metadata: Value,
    }
}

impl NewMandate {
    /// Starts a mandate in which the person `principal`, named by their subject id, lets the agent
    /// release the purchase requisitions of these plants.
    ///
    /// The mandate has no limits yet. Add them with methods such as
    /// [`max_amount`](Self::max_amount) and [`approval_above`](Self::approval_above), and then pass
    /// it to [`create_mandate`](crate::TenantClient::create_mandate).
    pub fn release(principal: &str, agent_did: &AgentDid, plants: &[impl AsRef<str>]) -> Self {
        let resources = plants.iter().map(|plant| release_resource(plant.as_ref(), "*"));
        Self {
            principal: Subject::person(principal),
            delegate: Subject::agent(agent_did),
            scope: Scope {
                actions: Some(vec![RELEASE_ACTION.to_owned()]),
                resources: Some(resources.collect()),
                effect: Some(Effect::Allow),
                ..Scope::default()
            },
            ..Self::default()
        }
    }

    /// Sets the cap. A request above this amount is denied, and nobody can approve it.
    pub fn max_amount(self, cap: &Money) -> Self {
        self.set_constraint(&["transaction_limits", "max_amount"], json!(cap))
    }

    /// Sets the threshold. A request above this amount needs a person's approval.
    pub fn approval_above(self, threshold: &Money) -> Self {
        self.set_constraint(&["escalation_rules", "amount_above"], json!(threshold))
    }

    /// Names the person who approves requests, in place of the principal.
    pub fn escalate_to(self, subject_id: &str) -> Self {
        self.set_constraint(&["escalation_rules", "escalate_to"], json!(subject_id))
    }

    /// Makes every execution need an approval given with MFA.
    pub fn require_mfa(self) -> Self {
        self.set_constraint(&["require_mfa"], json!(true))
    }

    /// Ends the mandate at `time`.
    pub fn valid_until(self, time: impl Into<Time>) -> Self {
        self.set_constraint(&["time", "expires_at"], json!(time.into()))
    }

    /// Starts the mandate at `time`. Earlier requests are denied.
    pub fn valid_from(self, time: impl Into<Time>) -> Self {
        self.set_constraint(&["time", "not_before"], json!(time.into()))
    }

    /// Sets the value at `path` in `constraints`, and creates the objects that lead to it.
    fn set_constraint(mut self, path: &[&str], value: Value) -> Self {
        let mut slot = self.constraints.get_or_insert_default();
        for key in path {
            if !slot.is_object() {
                *slot = Map::new().into();
            }
            slot = &mut slot[key];
        }
        *slot = value;
        self
    }
}

/// Returns the resource name of a plant's requisition. With `*` as the requisition, it is a pattern
/// for the whole plant.
pub fn release_resource(plant: &str, requisition: &str) -> String {
    format!("procurement:plant:{plant}/requisition:{requisition}")
}

/// Splits a [`release_resource`] into its plant and its requisition.
pub fn parse_release_resource(resource: &str) -> Option<(&str, &str)> {
    resource.strip_prefix("procurement:plant:")?.rsplit_once("/requisition:")
}

/// The prefix of a revocation's reason when the kill switch caused it.
pub const KILL_SWITCH_REASON_PREFIX: &str = "Kill switch: ";

wire_object! {
    /// The result of the kill switch, which revokes all of a tenant's mandates at once.
    KillSwitchReport
    optional {
        /// The tenant whose mandates were revoked.
        tenant_id: String,
        /// How many mandates were revoked.
        revoked_count: u64,
        /// How many mandates were skipped, because they were neither active nor suspended.
        skipped_count: u64,
    }
}
