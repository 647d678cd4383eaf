//! Everything that this toolkit assumes of the API. `doctor --compatibility`, docs/compatibility.md
//! and the tests that rewrite the mock's answers all follow this table.

use mandaitor_sdk::model::{AgentStatus, ConsentStatus, MandateStatus, PolicyAction, StateReason};

use self::Kind::{Bool, List, Money, Number, Object, OneOf, Text, TextList, Time};
use self::Route::{Listed, One, Paged};

/// One kind of object, the routes that return it, and the fields that the toolkit reads from it.
pub struct Shape {
    pub object: &'static str,
    pub routes: &'static [Route],
    pub fields: &'static [Field],
}

/// A path under the base URL. `{tenant}`, `{agent}` and `{mandate}` stand for ids.
#[derive(Clone, Copy)]
pub enum Route {
    /// Returns one object.
    One(&'static str),
    /// Returns a list, whose paging is not checked.
    Listed(&'static str),
    /// Returns a list in pages, with a `next_cursor`.
    Paged(&'static str),
}

pub struct Field {
    /// Names with dots between them. `[]` after a name stands for each item of that list.
    pub path: &'static str,
    pub kind: Kind,
    /// Whether the field is present whenever its parent object is.
    pub is_required: bool,
}

/// The type of a field's value.
#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    OneOf(&'static [&'static str]),
    Time,
    Number,
    Bool,
    Money,
    Object,
    List,
    TextList,
}

const fn always(path: &'static str, kind: Kind) -> Field {
    Field { path, kind, is_required: true }
}

const fn sometimes(path: &'static str, kind: Kind) -> Field {
    Field { path, kind, is_required: false }
}

/// The assumed objects. They are sampled in this order, so agents and mandates come before the
/// routes that need their ids.
pub const SHAPES: &[Shape] = &[
    Shape {
        object: "session",
        routes: &[],
        fields: &[
            always("access_token", Text),
            always("expires_in", Number),
            always("mandate_ids", TextList),
        ],
    },
    Shape {
        object: "tool",
        routes: &[Listed("/tools")],
        fields: &[
            always("id", Text),
            always("version", Number),
            always("description", Text),
            always("business_action", Text),
            always("arguments_schema", Object),
            always("available", Bool),
        ],
    },
    Shape {
        object: "execution policy",
        routes: &[One("/tenants/{tenant}/tools")],
        fields: &[
            always("version", Number),
            always("tools", List),
            always("tools[].id", Text),
            always("tools[].version", Number),
            always("tools[].connector_id", Text),
        ],
    },
    Shape {
        object: "connector",
        routes: &[Listed("/tenants/{tenant}/connectors")],
        fields: &[
            always("connector_id", Text),
            always("type", Text),
            always("status", OneOf(&["ACTIVE", "EXPIRED"])),
            always("created_at", Time),
            sometimes("expires_at", Time),
        ],
    },
    Shape {
        object: "agent",
        routes: &[Paged("/agents"), One("/agents/{agent}")],
        fields: &[
            always("agent_id", Text),
            always("did", Text),
            always("key_id", Text),
            always("public_key", Object),
            always("name", Text),
            always("status", OneOf(AgentStatus::KNOWN)),
            always("mandate_ids", TextList),
        ],
    },
    Shape {
        object: "mandate",
        routes: &[Paged("/mandates"), One("/mandates/{mandate}")],
        fields: &[
            always("mandate_id", Text),
            always("status", OneOf(MandateStatus::KNOWN)),
            always("principal", Object),
            always("delegate", Object),
            always("delegate.subject_id", Text),
            always("scope", Object),
            always("scope.actions", TextList),
            always("scope.resources", TextList),
            always("constraints", Object),
            sometimes("metadata", Object),
            always("created_at", Time),
            always("require_approval", Bool),
            always("created_by", Object),
            sometimes("approved_by", Object),
        ],
    },
    Shape {
        object: "consent request",
        routes: &[Listed("/consents/pending"), Listed("/mandates/{mandate}/consents")],
        fields: &[
            always("consent_id", Text),
            always("status", OneOf(ConsentStatus::KNOWN)),
            always("approver_subject_id", Text),
            always("created_at", Time),
            always("expires_at", Time),
            sometimes("decided_by", Text),
            always("execution.agent", Object),
            sometimes("execution.purpose", Text),
            always("execution.record", Object),
            always("execution.record.id", Text),
            always("execution.facts", Object),
            always("execution.facts.amount", Money),
            always("execution.facts.plant", Text),
            always("execution.reason", Text),
            always("execution.mfa_required", Bool),
        ],
    },
    Shape {
        object: "execution",
        routes: &[Paged("/tenants/{tenant}/executions")],
        fields: &[
            always("state_reason", OneOf(StateReason::KNOWN)),
            always("agent", Object),
            always("agent.did", Text),
            always("agent.name", Text),
            always("arguments", Object),
            sometimes("purpose", Text),
            sometimes("record", Object),
            always("record.id", Text),
            sometimes("facts", Object),
            always("facts.amount", Money),
            sometimes("approver", Object),
            always("approver.subject_id", Text),
            sometimes("approver.decided_by", Text),
            sometimes("dispatch", Object),
            always("dispatch.dispatched_at", Time),
            sometimes("target", Object),
            always("target.answer", Text),
            sometimes("reconciliation", Object),
            always("reconciliation.read_backs", Number),
            sometimes("reconciliation.next_at", Time),
            sometimes("resolution", Object),
            always("resolution.evidence", Text),
            always("resolution.resolved_by", Text),
        ],
    },
    Shape {
        object: "event",
        routes: &[Paged("/events"), Paged("/mandates/{mandate}/events")],
        fields: &[
            always("event_id", Text),
            always("event_type", Text),
            always("mandate_id", Text),
            always("timestamp", Time),
            always("actor", Object),
            always("actor.subject_id", Text),
            always("payload", Object),
            sometimes("payload.execution_id", Text),
            sometimes("payload.reason", Text),
        ],
    },
    Shape {
        object: "consent policy",
        routes: &[Listed("/consent-policies")],
        fields: &[
            always("policy_id", Text),
            always("name", Text),
            always("action", OneOf(PolicyAction::KNOWN)),
            always("priority", Number),
            always("enabled", Bool),
        ],
    },
    Shape {
        object: "evidence pack",
        routes: &[One("/mandates/{mandate}/evidence-pack")],
        fields: &[
            always("mandate", Object),
            always("events", List),
            always("proof_tokens", TextList),
        ],
    },
    Shape { object: "kill switch report", routes: &[], fields: &[always("revoked_count", Number)] },
];

/// The assumptions that no read can check, each as a subject and what is assumed of it.
pub const BEHAVIOURS: &[(&str, &str)] = &[
    (
        "Errors",
        "The request id is in `x-request-id`; another tenant's object is 404; a problem's \
         `path` is a JSON pointer; 405 is `METHOD_NOT_ALLOWED` and 413 is `PAYLOAD_TOO_LARGE`",
    ),
    (
        "Rights",
        "Agents, consent requests and the audit trail are read with `mandates:read`; agents are \
         changed with `mandates:write`; connectors are read with `tenant:read`; changing connectors \
         and using the kill switch need `tenant:write`",
    ),
    ("Agent", "It may read `GET /tools`"),
    (
        "Person",
        "The JWT names the tenant in `tenant_id` or `custom:tenant_id`, and shows MFA as `mfa` in \
         `amr`. An expired one gets 401, and anyone may read `GET /consents/pending`. `member` has \
         `mandates:*`, and `viewer` has `mandates:read`",
    ),
    (
        "Tenants",
        "`GET /tenants/{id}/tools` is 404 for a person of another tenant. That is how a token that \
         names no tenant is held against the tenant that is set",
    ),
    (
        "Identity providers",
        "Cognito's and Entra ID's ID tokens are taken, and Auth0's access token, with the subject \
         `oidc:auth0:<sub>`",
    ),
    (
        "`POST /mcp/token`",
        "The request is a form after RFC 7523, with JSON as the SDK's fallback; a session \
         lasts 900 s; the bound mandate need not be active; `invalid_client` and \
         `invalid_grant`; nonces; 60 s of skew",
    ),
    (
        "`POST /executions`, `GET /executions/{id}`",
        "1 to 10 digits, less leading zeros; a purpose of 2,000 characters; a wrong \
         `tool_version` or an expired sandbox is `TOOL_NOT_ENABLED`",
    ),
    (
        "`POST /executions/{id}/approval`",
        "Rejecting needs MFA too; `EXECUTION_DENIED` when the fresh decision denies, and \
         `NOT_AWAITING_APPROVAL` when none waits",
    ),
    (
        "`GET T/executions`, `GET T/executions/{id}`",
        "`read_backs` counts the first one too; `target.answer` is `APPLIED` when the target \
         acknowledged the write",
    ),
    (
        "`POST T/executions/{id}/resolution`",
        "It answers with the execution; a declared success has no `result`",
    ),
    (
        "`GET T/tools`, `PUT T/tools/{tool}`",
        "A change answers with the policy; an unavailable tool is 409",
    ),
    ("`DELETE T/tools/{tool}`, `GET T/connectors`", "These routes exist"),
    ("`POST T/connectors`", "The refusal is `CONNECTOR_NOT_SUPPORTED`"),
    (
        "`POST T/connectors/sandbox`, `POST T/connectors/{id}/reset`",
        "They answer with the connector",
    ),
    ("`POST /agents/{id}/bind`", "It answers with the agent"),
    (
        "`GET`, `POST /agents`; `GET /agents/{id}`; `POST /agents/{id}/suspend`, \
         `/reactivate`, `/keys`",
        "These routes exist, and answer with the agent; suspending or rotating ends sessions",
    ),
    (
        "`POST /mandates`, `POST /mandates/{id}/approve`",
        "A mandate that waits for a person is `PENDING_APPROVAL`; one that can back no \
         execution is still created. The person who created it may approve it; if not, `tenant \
         apply` waits for another",
    ),
    (
        "`GET /mandates`, `GET /mandates/{id}`; `POST /mandates/{id}/suspend`, `/reactivate`, \
         `/revoke`",
        "A `PENDING_APPROVAL` mandate can be revoked; the event of a revocation has its \
         `reason` in `payload`",
    ),
    ("`POST T/kill-switch`", "It has this path"),
    ("`POST /consents`", "The request has the fields of `NewConsent`; the mandate must be active"),
    (
        "`GET /consents/pending`, `GET /consents/{id}`, `GET /mandates/{id}/consents`",
        "`limit` may be up to 200",
    ),
    ("`POST /consents/{id}/resolve`", "It answers with the consent request"),
    (
        "`GET`, `POST /consent-policies`; `GET`, `PUT`, `DELETE /consent-policies/{id}`",
        "`null` unsets a field; 204 on deletion",
    ),
    (
        "`GET /events`, `GET /mandates/{id}/events`",
        "They come oldest first; the other event types; an empty string stands for no mandate \
         and no previous hash; there is one chain a tenant, where `event_hash` digests the rest \
         of the event in canonical JSON. An execution's events name it in `payload.execution_id`; \
         its dispatch has the `facts` and its Proof-of-Mandate as `proof_token`, and its outcome \
         has the receipt there. A denial has its `state_reason`. A cursor still works days later, or is refused with 400, 404, 409, 410 or 422",
    ),
    (
        "`GET /mandates/{id}/evidence-pack`",
        "`proof_tokens` is an array of compact tokens, beside `mandate` and all of its `events`. A mandate's terms never change, and a change of its status sets `updated_at`",
    ),
    (
        "`POST /verify`",
        "`constraints_remaining` holds the `escalation_rules`; a limit that cannot be read \
         denies; the amount comes from `context.amount`; without it, limits are not applied; \
         patterns in actions count",
    ),
    ("`POST /mcp/authorize`", "It has the same shapes as `/verify`"),
    (
        "`GET /did.json`",
        "RSA JWKs, and a separate `#pom-key-1`, which signs Proofs-of-Mandate with PS256",
    ),
    (
        "The decision",
        "The order: the record exists, a mandate covers it, the hint does, constraints, it is \
         not yet released, approval. A constraint that cannot be read is unsupported",
    ),
    (
        "Several mandates",
        "A covering `DENY` denies, even by a pattern. Those outside their time are set aside. \
         The strictest of the rest stands, the oldest on a tie. Any of them can demand MFA. A \
         narrowed session needs one of its own to cover the call",
    ),
    (
        "Idempotency",
        "The request digest includes `purpose`. A documented refusal, other than \
         `IDEMPOTENCY_*`, means that this send made no execution",
    ),
    ("The rate limit", "A sliding minute of `POST /executions`. The SDK also works if reads count"),
    (
        "Approvals",
        "A replacement does not count against the 20, and lasts 24 hours anew. A wrong digest \
         replaces nothing",
    ),
    (
        "The write",
        "A change between approval and write is `RECORD_CHANGED`. The declarations also say \
         that the write comes before the answer; the SDK takes both",
    ),
    (
        "`UNKNOWN`",
        "It shows only after the first read-back. In case it shows sooner, `execute` gives it \
         2 s. The next read-back is reckoned from the schedule, counted from the request or its \
         approval",
    ),
    (
        "Consent policies",
        "`matches` takes `*` and `?`; urgencies are ordered; a condition on a missing field \
         fails; an automatic rejection is `REJECTED`",
    ),
    ("Email", "The hour slides"),
    (
        "Receipts",
        "`pom_digest` is `sha-256:` and the base64url digest of the compact form; \
         `result.release_state` is `RELEASED`; the types in `target` and `timeline`, which \
         never fail a receipt. `decision.mandate_id` may differ from the signed mandate, so it \
         is not compared",
    ),
    (
        "The reasons for `DENIED`",
        "`RECORD_NOT_FOUND`, `EXPLICIT_DENY`, `MANDATE_EXPIRED`, `MANDATE_NOT_YET_VALID`, \
         `APPROVAL_REJECTED`, `AUTHORITY_WITHDRAWN`",
    ),
    ("The reasons for `AUTHORIZED_NOT_EXECUTED`", "`ALLOWED`, `APPROVED`"),
    ("The reasons for `EXECUTING`", "`DISPATCHED`"),
    ("The reasons for `SUCCEEDED`", "`CONFIRMED`"),
    ("The reasons for `FAILED`", "`TARGET_REFUSED`, `RESOLVED_BY_READ_BACK`"),
    ("The reasons for `UNKNOWN`", "`TARGET_TIMEOUT`, `TRANSPORT_ERROR`, `READ_BACK_INCONCLUSIVE`"),
    (
        "A rejection",
        "The journal knows a person's rejection by `APPROVAL_REJECTED`. If the hosted service \
         names it otherwise, a rejected request can be asked again at once",
    ),
];

impl Route {
    pub fn path(self) -> &'static str {
        match self {
            One(path) | Listed(path) | Paged(path) => path,
        }
    }
}

impl Kind {
    pub fn describe(self) -> String {
        match self {
            Text => "text",
            OneOf(StateReason::KNOWN) => "a known state reason",
            OneOf(values) => return format!("one of {}", values.join(", ")),
            Time => "an RFC 3339 time",
            Number => "a number",
            Bool => "true or false",
            Money => "money",
            Object => "an object",
            List => "a list",
            TextList => "a list of texts",
        }
        .to_owned()
    }
}
