//! The console's forms, as a browser would post them. tests/interop drives a real one.

use mandaitor_mock_server::{Behavior, SignedIn};
use mandaitor_sdk::model::*;
use reqwest::Method;

use crate::support::*;

struct Browser<'a> {
    rig: &'a Rig,
    cookies: Vec<String>,
}

impl<'a> Browser<'a> {
    async fn signed_in(rig: &'a Rig, person: &SignedIn) -> Self {
        let mut browser = Self { rig, cookies: Vec::new() };
        browser.post("/sign-in", &[("subject_id", &person.subject_id), ("mfa", "true")]).await;
        browser
    }

    async fn get(&self, path: &str) -> String {
        self.open(&format!("/t/{}{path}", self.rig.fixture().tenant_id)).await
    }

    async fn open(&self, path: &str) -> String {
        let response = self
            .rig
            .http(Method::GET, path)
            .header("cookie", self.cookies.join("; "))
            .send()
            .await
            .unwrap();
        assert!(
            response.status() == 200 && response.headers().contains_key("content-security-policy"),
            "{path}: {}",
            response.status()
        );
        response.text().await.unwrap()
    }

    /// The page that the form leads to.
    async fn post(&mut self, path: &str, fields: &[(&str, &str)]) -> String {
        let page = path.trim_end_matches("/resolution").trim_end_matches("/policies");
        let body = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .append_pair("page", page.split("/cns_").next().unwrap())
            .finish();
        let request =
            self.rig.http(Method::POST, &format!("/t/{}{path}", self.rig.fixture().tenant_id));
        let response = request
            .header("content-type", "application/x-www-form-urlencoded")
            .header("cookie", self.cookies.join("; "))
            .body(body)
            .send()
            .await
            .unwrap();
        self.cookies.insert(
            0,
            response.headers()["set-cookie"]
                .to_str()
                .unwrap()
                .split(';')
                .next()
                .unwrap()
                .to_owned(),
        );
        self.open(response.headers()["location"].to_str().unwrap()).await
    }
}

#[tokio::test]
async fn an_agents_text_stays_text_and_a_changed_card_is_not_approved() {
    let rig = Rig::new();
    let request = ToolRequest::release("10000124").purpose("<script>alert(1)</script>\u{202e}");
    let asked = rig.agent.request_execution(&request).await.unwrap().execution;
    let mut browser = Browser::signed_in(&rig, &rig.fixture().approver).await;
    assert!(browser.get("/inbox").await.contains(r"&lt;script&gt;alert(1)&lt;/script&gt;\u{202e}"));

    rig.edit_requisition("10000124", eur("77000.00")).unwrap();
    let approval = asked.approval.as_ref().unwrap();
    let page = browser
        .post(
            &format!("/inbox/{}", approval.consent_id),
            &[("decision", "approve"), ("digest", &approval.digest)],
        )
        .await;
    assert!(
        page.contains("<del><bdi>EUR 38,500.00") && page.contains("<strong><bdi>EUR 77,000.00")
    );
    assert!(rig.writes().unwrap().is_empty());
}

#[tokio::test]
async fn pages_hold_people_to_the_apis_rights() {
    let rig = Rig::new();
    rig.edit_requisition("1", Behavior::Inconclusive).unwrap();
    let unknown = rig.ask("1").await;
    let waiting = rig.ask("10000124").await.approval.unwrap();
    let mut member = Browser::signed_in(&rig, &rig.fixture().approver).await;
    let mut admin = Browser::signed_in(&rig, &rig.fixture().admin).await;
    let decision = [("decision", "approve"), ("digest", &waiting.digest)];
    assert!(
        admin
            .post(&format!("/inbox/{}", waiting.consent_id), &decision)
            .await
            .contains("Only the person whom the mandate names")
    );

    let resolution = format!("/executions/{}/resolution", unknown.execution_id);
    for (path, fields, said) in [
        (
            resolution.as_str(),
            &[("outcome", "FAILED"), ("evidence", "Looked")][..],
            "It is now FAILED",
        ),
        ("/connectors", &[("action", "create")], "The sandbox is ready"),
        (
            "/governance/policies",
            &[("action", "create"), ("name", "Small"), ("effect", "AUTO_APPROVE"), ("amount", "5")],
            "The policy is added",
        ),
        (
            "/governance",
            &[("action", "kill"), ("reason", "Drill")],
            "Mandates revoked: 1. No other",
        ),
    ] {
        assert!(member.post(path, fields).await.contains("This needs tenant:write"));
        assert!(admin.post(path, fields).await.contains(said));
    }
    for path in ["/", "/executions?state=FAILED", "/audit", "/outbox", "/lab"] {
        assert!(member.get(path.trim_end_matches('/')).await.contains("This is a mock"));
    }
}

#[tokio::test]
async fn the_lab_controls_the_tenant() {
    let rig = Rig::new();
    let mut browser = Browser { rig: &rig, cookies: Vec::new() };
    for (fields, said) in [
        (
            &[
                ("action", "create"),
                ("number", "5"),
                ("plant", "1000"),
                ("amount", "9.50"),
                ("currency", "EUR"),
                ("behavior", "refuse"),
            ][..],
            "5 is now at version 1",
        ),
        (&[("action", "create"), ("number", "005")], "5 exists already"),
        (&[("action", "request"), ("number", "5")], "5 is FAILED (TARGET_REFUSED)"),
        (&[("action", "fault"), ("kind", "target_unavailable")], "target_unavailable × 1"),
        (&[("action", "request"), ("number", "5")], "could not be read"),
        (&[("action", "advance"), ("by", "soon")], "Write the time as"),
        (&[("action", "advance"), ("by", "31d")], "It is now"),
        (&[("action", "request"), ("number", "5")], "The sandbox has expired"),
        (&[("action", "reset")], "back at its fixture"),
    ] {
        assert!(browser.post("/lab", fields).await.contains(said), "{said}");
    }
}

#[tokio::test]
async fn signing_in_leads_only_to_this_server() {
    let rig = Rig::new();
    let mut browser = Browser { rig: &rig, cookies: Vec::new() };
    for next in ["https://evil.example", "//evil.example", "/\\evil.example"] {
        assert!(
            browser
                .post(
                    "/sign-in",
                    &[("subject_id", &rig.fixture().admin.subject_id), ("next", next)]
                )
                .await
                .contains("<h1>Consent inbox")
        );
    }
    let elsewhere = "/oidc/authorize?response_type=code&client_id=c&code_challenge=x&code_challenge_method=S256&redirect_uri=https://evil.example";
    assert_eq!(send(rig.http(Method::GET, elsewhere)).await.0, 400);
}

fn assert_in_order(page: &str, texts: &[&str]) {
    let mut rest = page;
    for text in texts {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("no {text} in {rest}")).1;
    }
}

#[tokio::test]
async fn a_form_that_arrives_twice_acts_once() {
    let rig = Rig::new();
    let mut browser = Browser { rig: &rig, cookies: Vec::new() };
    let start = rig.now().unwrap();
    for once in ["a", "a", "b"] {
        let form = [("action", "advance"), ("by", "24h"), ("once", once)];
        assert!(browser.post("/lab", &form).await.contains("It is now"));
    }
    assert_eq!(rig.now().unwrap().duration_since(start).as_hours(), 48);
}

#[tokio::test]
async fn a_form_changes_only_what_was_edited_in_it() {
    let rig = Rig::new();
    let mut browser = Browser { rig: &rig, cookies: Vec::new() };
    rig.edit_requisition("10000123", eur("7.00")).unwrap();
    rig.configure(|it| it.hold_writes = true).unwrap();
    let record = [
        ("action", "edit"),
        ("id", "10000123"),
        ("amount", "4850.00"),
        ("was.amount", "4850.00"),
        ("plant", "2000"),
        ("was.plant", "1000"),
    ];
    browser.post("/lab", &record).await;
    browser.post("/lab", &[("action", "settings"), ("rate_limit_reads", "on")]).await;
    let record = rig.requisitions().unwrap().remove(0);
    assert_eq!(record.plant, "2000");
    assert_eq!(record.amount, eur("7.00"));
    rig.configure(|it| assert!(it.hold_writes && it.rate_limit_reads)).unwrap();
}

#[tokio::test]
async fn a_policy_is_normalized_or_refused_with_its_input_kept() {
    let rig = Rig::new();
    let mut admin = Browser::signed_in(&rig, &rig.fixture().admin).await;
    let form = |currency| {
        [
            ("action", "create"),
            ("name", "Small ones"),
            ("effect", "AUTO_APPROVE"),
            ("patterns", "pay.*, crm.*"),
            ("currency", currency),
        ]
    };
    let refused = admin.post("/governance/policies", &form("euro")).await;
    assert_in_order(&refused, &["three letters", r#"value="Small ones""#]);
    admin.post("/governance/policies", &form("eur")).await;
    let rules = rig.admin().consent_policies().await.unwrap().items.remove(0).rules;
    assert_eq!(rules.max_auto_currency.unwrap(), "EUR");
    assert_eq!(rules.trusted_tool_patterns.unwrap(), ["pay.*", "crm.*"]);
}

#[tokio::test]
async fn evidence_that_comes_too_late_is_given_back() {
    let rig = Rig::new();
    rig.edit_requisition("1", Behavior::Inconclusive).unwrap();
    let id = rig.ask("1").await.execution_id;
    let path = format!("/executions/{id}/resolution");
    let form = [("outcome", "FAILED"), ("evidence", "Looked in ME53N")];
    let mut admin = Browser::signed_in(&rig, &rig.fixture().admin).await;
    rig.edit_requisition("1", Behavior::Normal).unwrap();
    let page = admin.post(&path, &form).await;
    assert_in_order(&page, &["A read-back settled it first", "You wrote", "Looked in ME53N"]);
}

#[tokio::test]
async fn the_timeline_keeps_every_reading_and_decision() {
    let rig = Rig::new();
    let asked = rig.ask("10000124").await;
    rig.advance(HOUR * 3).unwrap();
    rig.edit_requisition("10000124", eur("42000.00")).unwrap();
    rig.approve(&asked).await.unwrap_err();
    rig.approve(&rig.read(&asked).await.execution).await.unwrap();
    let browser = Browser::signed_in(&rig, &rig.fixture().approver).await;
    let steps = [
        "Read and decided",
        "EUR 38,500.00",
        "Card raised",
        "Answered",
        "Card withdrawn",
        "Decided again at the approval",
        "EUR 42,000.00",
        "Card raised",
        "Approved",
        "Write",
        "Read-back",
        "Receipt",
    ];
    assert_in_order(&browser.get(&format!("/executions/{}", asked.execution_id)).await, &steps);
}

#[tokio::test]
async fn the_facts_that_decided_are_the_ones_shown() {
    let rig = Rig::new();
    let browser = Browser::signed_in(&rig, &rig.fixture().approver).await;
    let page = async |it: Execution| browser.get(&format!("/executions/{}", it.execution_id)).await;

    let asked = rig.ask("10000124").await;
    rig.edit_requisition("10000124", eur("150000.00")).unwrap();
    rig.approve(&asked).await.unwrap_err();
    let old_beside_new = ["<del>EUR 38,500.00", "<strong>EUR 150,000.00", "max_amount"];
    assert_in_order(&page(asked).await, &old_beside_new);

    rig.configure(|it| it.hold_writes = true).unwrap();
    rig.ask("10000123").await;
    rig.edit_requisition("10000123", eur("9999.00")).unwrap();
    rig.configure(|it| it.hold_writes = false).unwrap();
    assert!(browser.get("/executions?state=SUCCEEDED").await.contains("EUR 9,999.00"));

    let again = page(rig.ask("10000123").await).await;
    assert!(again.contains("It was denied with") && !again.contains("this mandate decided"));
}

#[tokio::test]
async fn a_mistyped_path_gets_a_page() {
    let rig = Rig::new();
    let path = format!("/t/{}/inbx", rig.fixture().tenant_id);
    let response = rig.http(Method::GET, &path).header("accept", "text/html").send().await.unwrap();
    assert_eq!(response.status(), 404);
    assert!(response.text().await.unwrap().starts_with("<!DOCTYPE html>"));
}

#[tokio::test]
async fn the_inboxs_next_page_skips_nothing_when_cards_are_decided_meanwhile() {
    let rig = Rig::new();
    rig.configure(|it| (it.rate_limit_per_minute, it.approvals_per_day) = (None, 99)).unwrap();
    let mut asked = Vec::new();
    for number in (100..126).map(|it| it.to_string()) {
        rig.edit_requisition(&number, eur("20000.00")).unwrap();
        asked.push(rig.ask(&number).await);
    }
    let browser = Browser::signed_in(&rig, &rig.fixture().approver).await;
    let first = browser.get("/inbox").await;
    let next = first.split(r#"rel="next" href=""#).nth(1).unwrap().split('"').next().unwrap();
    rig.approve(&asked[25]).await.unwrap();
    assert!(browser.open(next).await.contains("requisition 100"));
    rig.approve(&asked[0]).await.unwrap();
    assert!(browser.open(next).await.contains("No older request"));
    assert!(browser.get("/audit?about=execution_decided").await.contains("EXECUTION_DECIDED"));
}

#[tokio::test]
async fn the_lab_asks_under_the_address_that_the_browser_used() {
    let rig = Rig::new();
    let lab = rig.http(Method::POST, &format!("/t/{}/lab", rig.fixture().tenant_id));
    let form = lab.header("content-type", "application/x-www-form-urlencoded");
    form.header("host", "localhost:32768")
        .body("action=request&number=10000124")
        .send()
        .await
        .unwrap();
    assert!(rig.mail().unwrap()[0].link.starts_with("http://localhost:32768/"));
}

#[tokio::test]
async fn a_card_that_the_kill_switch_ended_and_a_failed_write_give_their_true_reasons() {
    let rig = Rig::new();
    let failed = rig.ask("10000128").await;
    rig.advance(std::time::Duration::from_secs(3600)).unwrap();
    assert_eq!(rig.read(&failed).await.execution.state, ExecutionState::Failed);
    let waiting = rig.ask("10000124").await.approval.unwrap();
    let mut browser = Browser::signed_in(&rig, &rig.fixture().approver).await;
    let page = browser.get(&format!("/executions/{}", failed.execution_id)).await;
    assert!(page.find("its write failed").unwrap() < page.find("ALLOW").unwrap());

    rig.admin().kill_switch("Drill").await.unwrap();
    let decision = [("decision", "approve"), ("digest", &waiting.digest)];
    let page = browser.post(&format!("/inbox/{}", waiting.consent_id), &decision).await;
    assert!(page.contains("It had been denied, because the kill switch was used"));
    assert!(!page.contains("decided already") && !page.contains("had changed"));
}

#[tokio::test]
async fn an_expired_sandbox_and_empty_fields_are_named_in_plain_words() {
    let rig = Rig::new();
    let mut admin = Browser::signed_in(&rig, &rig.fixture().admin).await;
    let policy =
        [("action", "create"), ("name", "Any"), ("effect", "AUTO_APPROVE"), ("patterns", ",")];
    assert!(admin.post("/governance/policies", &policy).await.contains("Write a tool pattern"));
    let blank =
        [("action", "settings"), ("approvals_per_day", ""), ("was.approvals_per_day", "20")];
    assert!(
        admin.post("/lab", &blank).await.contains("Write a whole number for approvals_per_day")
    );

    rig.advance(std::time::Duration::from_secs(30 * 86_400)).unwrap();
    let mut admin = Browser::signed_in(&rig, &rig.fixture().admin).await;
    let page = admin.post("/lab", &[("action", "create"), ("number", "71")]).await;
    assert!(page.contains("The sandbox has expired") && !page.contains("is now at version"));
    assert!(admin.get("/connectors").await.contains("Its sandbox has expired"));
}

#[tokio::test]
async fn the_outbox_shows_its_emails_first_and_links_to_the_requests_that_got_none() {
    let rig = Rig::new();
    rig.configure(|it| (it.rate_limit_per_minute, it.approvals_per_day) = (None, 60)).unwrap();
    let mut last = String::new();
    for number in 1..=21 {
        rig.edit_requisition(&number.to_string(), eur("20000")).unwrap();
        last = rig.ask(&number.to_string()).await.approval.unwrap().consent_id.to_string();
    }
    let browser = Browser::signed_in(&rig, &rig.fixture().approver).await;
    let (page, link) = (browser.get("/outbox").await, format!("/inbox?focus={last}"));
    assert!(page.rfind("class=\"letter\"").unwrap() < page.find(&link).unwrap());
    assert!(browser.get(&link).await.contains(&last));
}

#[tokio::test]
async fn the_device_page_shows_its_result_again_and_hints_at_a_typo() {
    let rig = Rig::new();
    let post = |path: &str, body: String| {
        let request = rig.http(Method::POST, path).body(body);
        request.header("content-type", "application/x-www-form-urlencoded")
    };
    let (_, discovery) = send(rig.http(Method::GET, "/v1/.well-known/openid-configuration")).await;
    let path =
        |name: &str| url::Url::parse(discovery[name].as_str().unwrap()).unwrap().path().to_owned();
    let start = format!("client_id=cli&tenant={}", rig.fixture().tenant_id);
    let (_, grant) = send(post(&path("device_authorization_endpoint"), start)).await;
    let [user_code, device_code] =
        ["user_code", "device_code"].map(|it| grant[it].as_str().unwrap());
    let form = format!("user_code={user_code}&subject_id={}", rig.fixture().approver.subject_id);
    let redeem = format!(
        "grant_type=urn:ietf:params:oauth:grant-type:device_code&client_id=cli&device_code={device_code}"
    );
    for status_of_the_token in [200, 400] {
        let page = post("/oidc/activate", form.clone()).send().await.unwrap().text().await.unwrap();
        assert!(page.contains("You can close this tab"), "{page}");
        assert_eq!(
            send(post(&path("token_endpoint"), redeem.clone())).await.0,
            status_of_the_token
        );
    }
    let mistyped = post("/oidc/activate", "user_code=BCDF-GHJK".into()).send().await.unwrap();
    assert!(mistyped.text().await.unwrap().contains("Check it against the code"));
}
