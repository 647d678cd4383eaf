use serde_json::{Map, Value, json};

use super::wire::{wire_enum, wire_object};
use super::{AgentDid, MandateId, Money, RELEASE_ACTION, Time};

wire_object! {
    /// What a principal lets an agent do.
    Mandate
    required {
        /// The mandate's id, which is opaque.
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        mandate_id: MandateId,
    }
    optional {
        /// The tenant that the mandate belongs to.
        tenant_id: String,
        /// Who grants it, and approves unless it names someone else.
        principal: Subject,
        /// The agent, by its DID.
        delegate: Subject,
        /// The actions and resources.
        scope: Scope,
        /// The limits as written. [`Mandate::limits`] reads them.
        constraints: Value,
        /// An expiry beside those in `constraints`.
        expires_at: Time,
        /// Whether it is in force, and otherwise why not.
        status: MandateStatus,
        /// Whether it was created to wait for a person's approval.
        require_approval: bool,
        /// The person or API key that created it.
        created_by: Subject,
        /// The person who approved it, if it waited for that.
        approved_by: Subject,
        /// The creator's own data.
        metadata: Value,
        /// When it was created.
        created_at: Time,
        /// When it last changed.
        updated_at: Time,
    }
}

wire_enum! {
    /// Where a mandate stands.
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
        /// Such as `NATURAL_PERSON` or `AGENT`.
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
    /// A person, by the subject id that they sign in as.
    pub fn person(subject_id: impl Into<String>) -> Self {
        Self::of_type("NATURAL_PERSON", subject_id)
    }

    /// An agent, by its DID.
    pub fn agent(did: impl Into<String>) -> Self {
        Self::of_type("AGENT", did)
    }

    /// A subject of any other type.
    pub fn of_type(kind: &str, subject_id: impl Into<String>) -> Self {
        Self { subject_id: subject_id.into(), r#type: Some(kind.to_owned()), ..Self::default() }
    }
}

wire_object! {
    /// What a mandate is about.
    Scope
    optional {
        /// Business actions. For executions, only exact names count.
        actions: Vec<String>,
        /// The patterns of the resources that the mandate covers.
        resources: Vec<String>,
        /// Whether it grants or forbids.
        effect: Effect,
        /// Conditions, which executions do not support.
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
        /// The actions and resources.
        scope: Scope,
    }
    optional {
        /// The limits. The methods below write those that executions support.
        constraints: Value,
        /// An expiry beside those in `constraints`.
        expires_at: Time,
        /// Makes it wait for a person's approval. Needed when an API key creates it.
        require_approval: bool,
        /// The creator's own data.
        metadata: Value,
    }
}

impl NewMandate {
    /// Lets the agent release the requisitions of these plants, with no limit yet.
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

    /// Denies everything above `cap`, whoever would approve.
    pub fn max_amount(self, cap: &Money) -> Self {
        self.constrain(&["transaction_limits", "max_amount"], json!(cap))
    }

    /// Makes a person approve everything above `threshold`.
    pub fn approval_above(self, threshold: &Money) -> Self {
        self.constrain(&["escalation_rules", "amount_above"], json!(threshold))
    }

    /// Names an approver other than the principal.
    pub fn escalate_to(self, subject_id: &str) -> Self {
        self.constrain(&["escalation_rules", "escalate_to"], json!(subject_id))
    }

    /// Makes every execution need an approval given with MFA.
    pub fn require_mfa(self) -> Self {
        self.constrain(&["require_mfa"], json!(true))
    }

    /// Ends the mandate at `time`.
    pub fn valid_until(self, time: impl Into<Time>) -> Self {
        self.constrain(&["time", "expires_at"], json!(time.into()))
    }

    /// Denies everything before `time`.
    pub fn valid_from(self, time: impl Into<Time>) -> Self {
        self.constrain(&["time", "not_before"], json!(time.into()))
    }

    fn constrain(mut self, path: &[&str], value: Value) -> Self {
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

/// The resource that a requisition of a plant is.
pub fn release_resource(plant: &str, requisition: &str) -> String {
    format!("procurement:plant:{plant}/requisition:{requisition}")
}

/// The plant and the requisition that a [`release_resource`] names.
pub fn plant_and_requisition(resource: &str) -> Option<(&str, &str)> {
    resource.strip_prefix("procurement:plant:")?.rsplit_once("/requisition:")
}

/// What the reason for a revocation begins with when the kill switch caused it.
pub const KILL_SWITCH_REASON: &str = "Kill switch: ";

wire_object! {
    /// What the kill switch did.
    KillSwitchReport
    optional {
        /// The tenant whose mandates were revoked.
        tenant_id: String,
        /// Mandates revoked for good.
        revoked_count: u64,
        /// Mandates that were neither active nor suspended.
        skipped_count: u64,
    }
}
