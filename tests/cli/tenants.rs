//! A person who is signed in to one tenant, and names another.

use mandaitor_mock_server::{MockTenant, NewPerson};
use mandaitor_sdk::internal::jws;
use mandaitor_sdk::model::{NewMandate, PolicyRules};
use serde_json::{Value, json};

use crate::gateway::{Gateway, objects_in};
use crate::support::*;

/// Every command that takes a person's token. A word in capitals stands for an id in their tenant.
const COMMANDS: &[&str] = &[
    "agents bind AGENT MANDATE",
    "agents list",
    "agents reactivate AGENT",
    "agents register New --key-file new.pem",
    "agents rotate-key AGENT --key-file next.pem --yes",
    "agents show AGENT",
    "agents suspend AGENT",
    "api POST /mandates/MANDATE/revoke --data {}",
    "api GET /mandates",
    "approve 10000124 --digest DIGEST",
    "audit export --out export",
    "connectors create",
    "connectors disable",
    "connectors enable CONNECTOR",
    "connectors list",
    "connectors reset CONNECTOR --yes",
    "connectors tools",
    "consents list --mandate MANDATE",
    "consents raise pay --mandate MANDATE --agent AGENT --reason Why",
    "consents show EXECUTION",
    "doctor",
    "doctor --compatibility",
    "doctor --strict",
    "events",
    "executions list",
    "executions resolve EXECUTION --outcome FAILED --evidence Seen --yes",
    "executions show EXECUTION",
    "history",
    "inbox",
    "kill-switch --reason Leak --yes",
    "login --with-token",
    "mandates approve MANDATE --yes",
    "mandates create --agent AGENT --plant 2000 --approval-above 1 --max-amount 2",
    "mandates evidence-pack MANDATE",
    "mandates list",
    "mandates reactivate MANDATE",
    "mandates replace MANDATE --max-amount 50000 --yes",
    "mandates revoke MANDATE --yes",
    "mandates show MANDATE",
    "mandates suspend MANDATE",
    "policies create --name New --action AUTO_REJECT",
    "policies delete POLICY --yes",
    "policies list",
    "policies show POLICY",
    "policies update POLICY --priority 1",
    "reject 10000124 --yes",
    "setup --plant 1000 --approval-above 1 --max-amount 2",
    "tenant apply tenant.toml --yes",
    "tenant export",
    "tenant plan tenant.toml",
    "whoami",
];
const WITHOUT_A_PERSONS_TOKEN: &str = "audit verify,completions,demo,get,issuer,journal,listen,logout,mcp,mock,request,status,tools,verify,wait";

struct TwoTenants {
    /// The tenant that the person is signed in to, where an approval waits for them.
    own: World,
    other: MockTenant,
    gateway: Gateway,
    /// The person's token, which names their tenant.
    token: String,
    /// The same, as a provider that leaves the tenant out would issue it.
    tenantless_token: String,
    ids: Vec<(&'static str, String)>,
}

impl TwoTenants {
    fn start() -> Self {
        let (own, gateway) = Gateway::start();
        let fixture = own.fixture().clone();
        let person = NewPerson {
            subject_id: Some(fixture.approver.subject_id.clone()),
            role: Some(mandaitor_mock_server::Role::TenantAdmin),
            ..NewPerson::default()
        };
        let token = own.add_person(person).unwrap().token;
        let mut claims: Value = jws::unverified_claims(&token).unwrap();
        claims.as_object_mut().unwrap().remove("tenant_id");
        let tenantless_token = unsigned_token(&claims);
        gateway.accept_token(&tenantless_token, &token);
        let (execution, digest) = own.waiting("10000124");
        let rules: PolicyRules =
            serde_json::from_value(json!({ "name": "Old", "action": "AUTO_REJECT" })).unwrap();
        let policy = block_on(own.admin().create_consent_policy(&rules)).unwrap();
        let ids = vec![
            ("AGENT", fixture.agent.unwrap().agent_id.to_string()),
            ("CONNECTOR", fixture.connector_id.unwrap().to_string()),
            ("DIGEST", digest),
            ("EXECUTION", execution),
            ("MANDATE", own.mandate_id().to_owned()),
            ("POLICY", policy.policy_id),
        ];
        Self { other: own.new_tenant().unwrap(), own, gateway, token, tenantless_token, ids }
    }

    fn own_id(&self) -> &str {
        &self.own.fixture().tenant_id
    }

    fn other_id(&self) -> &str {
        &self.other.fixture().tenant_id
    }

    /// The person has an agent's settings too, on which no command may fall back.
    fn run(&self, token: &str, tenant_id: &str, command: &str) -> Ran {
        let mut line = format!("--tenant {tenant_id} {command}");
        for (name, id) in &self.ids {
            line = line.replace(name, id);
        }
        let agent = "[[agents]]\nname = 'Procurement agent'\nmandates = []";
        self.own.agent.write("tenant.toml", format!("tenant = '{tenant_id}'\n{agent}"));
        self.own.agent.with("TOKEN", token).pipe(&line, token)
    }

    /// The calls to either tenant that could have changed it.
    fn changes(&self) -> Vec<String> {
        let calls = self.own.log().into_iter().chain(self.other.log());
        let changes = calls.filter(|call| call.method != "GET" && call.path != "/v1/mcp/token");
        changes.map(|call| call.path).collect()
    }

    fn refuse_tenant_routes(&self, status: u16) {
        self.gateway.intercept(move |_, path| path.starts_with("/tenants/").then_some(status));
    }

    fn mandate_status(&self) -> Value {
        self.run(&self.token, self.own_id(), "--json mandates show MANDATE").lines()[0]["status"]
            .clone()
    }
}

fn unsigned_token(claims: &Value) -> String {
    use base64::prelude::*;
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

#[test]
fn each_command_is_tried_here_or_takes_no_token_of_a_person() {
    let reference = include_str!("../../docs/commands.md");
    for command in reference.lines().filter_map(|line| line.strip_prefix("## mandaitor ")) {
        let is_tried = COMMANDS.iter().any(|line| line.starts_with(command));
        let is_exempt = WITHOUT_A_PERSONS_TOKEN.split(',').any(|name| command.starts_with(name));
        assert!(is_tried || is_exempt, "{command}");
    }
}

#[test]
fn a_token_that_names_its_tenant_is_refused_for_another() {
    let tenants = TwoTenants::start();
    let before = tenants.changes();
    for command in COMMANDS {
        let ran = tenants.run(&tenants.token, tenants.other_id(), command);
        assert_eq!(ran.code, 4, "{command}: {ran:?}");
        ran.says(tenants.own_id()).says(tenants.other_id());
    }
    assert_eq!(tenants.changes(), before);
}

#[test]
fn a_token_that_names_no_tenant_is_refused_once_the_service_denies_it() {
    let tenants = TwoTenants::start();
    let before = tenants.changes();
    for command in COMMANDS {
        let ran = tenants.run(&tenants.tenantless_token, tenants.other_id(), command);
        assert_eq!(ran.code, 4, "{command}: {ran:?}");
        ran.says(&format!("not for the tenant {}", tenants.other_id()));
    }
    assert_eq!(tenants.changes(), before);
}

#[test]
fn while_the_tenant_is_unconfirmed_what_states_another_is_neither_shown_nor_changed() {
    let tenants = TwoTenants::start();
    tenants.refuse_tenant_routes(403);
    let before = tenants.changes();
    for command in COMMANDS {
        let ran = tenants.run(&tenants.tenantless_token, tenants.other_id(), command);
        assert_ne!(ran.code, 2, "{command} was not run: {ran:?}");
        assert!(!ran.out.contains("10000124"), "{command}: {ran:?}");
    }
    assert_eq!(tenants.changes(), before);
}

#[test]
fn a_token_that_names_no_tenant_works_in_its_own() {
    let tenants = TwoTenants::start();
    let run = |command| tenants.run(&tenants.tenantless_token, tenants.own_id(), command);
    assert_eq!(run("whoami --json").exits(0).lines()[0]["tenant_confirmed"], true);
    run("approve 10000124 --digest DIGEST").exits(0);
    run("kill-switch --reason Leak --yes").exits(0);
    assert_eq!(tenants.own.writes().unwrap().len(), 1);
}

#[test]
fn an_unconfirmed_tenant_is_said_to_be_so_and_approving_still_works() {
    for status in [403, 503] {
        let tenants = TwoTenants::start();
        tenants.refuse_tenant_routes(status);
        let run = |command| tenants.run(&tenants.tenantless_token, tenants.own_id(), command);
        assert_eq!(run("whoami --json").exits(0).lines()[0]["tenant_confirmed"], false);
        run("approve 10000124 --digest DIGEST --no-wait").exits(0).says("could not be confirmed");
        assert_eq!(tenants.own.writes().unwrap().len(), 1);
    }
}

#[test]
fn while_the_tenant_is_unconfirmed_the_kill_switch_revokes_only_mandates_that_state_it() {
    let tenants = TwoTenants::start();
    let kill = || {
        tenants.run(&tenants.tenantless_token, tenants.own_id(), "kill-switch --reason Leak --yes")
    };
    tenants.refuse_tenant_routes(403);
    tenants.gateway.rewrite(|answer| {
        answer.edit_json(|json| {
            for object in objects_in(json) {
                object.as_object_mut().unwrap().remove("tenant_id");
            }
        })
    });
    kill().exits(1).says("does not state its tenant");
    assert_eq!(tenants.mandate_status(), "ACTIVE");

    tenants.gateway.rewrite(|_| {});
    kill().exits(0);
    assert_eq!(tenants.mandate_status(), "REVOKED");
}

#[test]
fn an_object_that_states_another_tenant_is_not_acted_on_even_in_a_confirmed_one() {
    let tenants = TwoTenants::start();
    let before = tenants.changes();
    let other_id = tenants.other_id().to_owned();
    tenants.gateway.intercept(|_, path| path.ends_with("/kill-switch").then_some(403));
    tenants.gateway.rewrite(move |answer| {
        answer.edit_json(|json| {
            for object in objects_in(json) {
                object["tenant_id"] = other_id.clone().into();
            }
        })
    });
    for command in ["approve 10000124 --digest DIGEST", "kill-switch --reason Leak --yes"] {
        tenants.run(&tenants.token, tenants.own_id(), command).exits(4).says(tenants.other_id());
    }
    assert_eq!(tenants.changes(), before);
}

#[test]
fn another_tenants_mandate_is_not_created_from_a_file() {
    let tenants = TwoTenants::start();
    let other = tenants.other.fixture();
    let theirs = block_on(tenants.other.admin().mandate(other.mandate_id.as_ref().unwrap()));
    let create =
        |mandate: Value| tenants.own.admin.pipe("mandates create --file -", &mandate.to_string());
    let before = tenants.changes();
    create(json!(theirs.unwrap())).exits(4).says(tenants.own_id()).says(tenants.other_id());
    assert_eq!(tenants.changes(), before);

    let their_agent = &other.agent.as_ref().unwrap().did;
    create(json!(NewMandate::release("cognito:a", their_agent, &["1000"])))
        .exits(0)
        .says("no agent of this tenant");
}

#[test]
fn an_api_key_of_another_tenant_is_refused_with_both_names() {
    let tenants = TwoTenants::start();
    let astray = tenants.own.key_holder().with("TENANT_ID", tenants.other_id());
    astray.run("mandates list").exits(4).says(tenants.own_id()).says(tenants.other_id());
}

/// One person with the profiles `production`, where an approval waits, and `staging`.
fn with_two_profiles(tenants: &TwoTenants) -> User {
    let user = User::at(tenants.own.fixture());
    user.pipe("login --with-token --profile production", &tenants.token).exits(0);
    let staging_token = &tenants.other.fixture().approver.token;
    user.pipe("login --with-token --profile staging", staging_token).exits(0);
    user
}

#[test]
fn a_link_of_the_other_tenant_is_answered_with_the_profile_to_use() {
    let tenants = TwoTenants::start();
    let mail = tenants.own.mail().unwrap().remove(0).text;
    let link = mail.split_whitespace().find(|word| word.starts_with("http")).unwrap();
    let user = with_two_profiles(&tenants);
    user.run(&format!("--profile staging consents show {link}"))
        .exits(1)
        .says("--profile production");
    user.run(&format!("--profile staging --tenant {} inbox", tenants.own_id()))
        .exits(4)
        .says("--profile production");
}

/// Returns someone whose default profile has an agent of the tenant `own`.
fn with_an_agent_in_the_profile(tenants: &TwoTenants) -> User {
    let user = User::at(tenants.own.fixture());
    let setup = "setup --plant 1000 --approval-above 10000 --max-amount 100000";
    user.with("TOKEN", &tenants.token).run(setup).exits(0);
    user
}

#[test]
fn the_agent_of_a_profile_does_not_act_when_another_tenant_is_named() {
    let tenants = TwoTenants::start();
    let user = with_an_agent_in_the_profile(&tenants)
        .with("WEBHOOK_SECRET", "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz");
    user.write("list.csv", "10000123\n");
    let changes = tenants.changes();
    for command in [
        &format!("{RELEASE}10000123"),
        &format!("{RELEASE}10000123 --enqueue"),
        "request sap.purchase_requisition.release --from list.csv --out-dir out",
        "listen --until-idle --forward-to http://127.0.0.1:9/",
        "mcp",
        "api POST /executions --as agent --data {}",
    ] {
        let ran = user.run(&format!("--tenant {} {command}", tenants.other_id()));
        ran.exits(4).says(tenants.own_id()).says(tenants.other_id());
    }
    assert_eq!(tenants.changes(), changes);
    user.run(&format!("--tenant {} {RELEASE}10000123", tenants.own_id())).exits(0);
}

#[test]
fn login_does_not_move_a_profile_with_an_agent_to_another_tenant() {
    let tenants = TwoTenants::start();
    let user = with_an_agent_in_the_profile(&tenants);
    let login = format!("login --with-token --tenant {}", tenants.other_id());
    let token = &tenants.other.fixture().approver.token;
    user.pipe(&login, token).exits(4).says("--profile");
    user.pipe(&format!("{login} --profile staging"), token).exits(0);
}

#[cfg(unix)]
#[test]
fn a_card_names_the_profile() {
    let tenants = TwoTenants::start();
    let user = with_two_profiles(&tenants);
    let mut terminal = crate::terminal::Terminal::run(&user, "--profile production approve");
    assert!(terminal.shows("Time left").contains("Profile production"));
}
