//! Signing in at the mock, and renewing at providers that answer oddly.

use mandaitor_sdk::internal::jws::{UnsignedToken, sha256_base64url};
use serde_json::{Value, json};
use wiremock::matchers::{body_string_contains, header, path};
use wiremock::{Mock, ResponseTemplate};

use crate::support::*;
use crate::terminal::*;

/// Enters the code that the terminal shows, in lower case, and submits `form` with it.
fn enter_code(terminal: &mut Terminal, form: &str) {
    let page = terminal.shows_match(r"http://\S+/oidc/activate");
    let code = terminal.shows_match(r"[A-Z]{4}-[A-Z]{4}").to_lowercase();
    redirect(&page, "POST", &format!("user_code={code}&{form}"));
}

#[test]
fn without_a_browser_it_signs_in_by_a_code_in_the_tenant_that_is_set() {
    let world = World::new();
    let other = world.new_tenant().unwrap();
    let approver = &other.fixture().approver.subject_id;
    let person = User::at(other.fixture()).with("TENANT_ID", &other.fixture().tenant_id);
    let mut declined = Terminal::without_browser(&person.with_variable("SSH_TTY", "x"), "login");
    enter_code(&mut declined, "decline=true");
    assert!(declined.exits(4).contains("access_denied"));

    let mut terminal = Terminal::run(&person, "login --device");
    enter_code(&mut terminal, &format!("subject_id={approver}&mfa=true"));
    assert!(terminal.exits(0).contains("Signed in."));
    assert_eq!(person.json("whoami", 0)["subject_id"], *approver);
}

#[test]
fn the_address_at_which_another_machines_browser_ends_can_be_pasted() {
    let world = World::new();
    let mut terminal = Terminal::run(&User::at(world.fixture()), "login --no-browser");
    let address = terminal.shows_match(r"http://\S+/oidc/authorize\S+\s");
    let form = format!("subject_id={}", world.fixture().approver.subject_id);
    let back = redirect(&address, "POST", &form).unwrap();
    terminal.types(&format!("{}\n", back.replace("state=", "state=another")));
    terminal.shows("not the answer to this sign-in");
    // That is more than a terminal lets through as one line.
    let padded = back.replace("?", &format!("?session={}&", "x".repeat(5000)));
    terminal.press("Address:", &format!("<{padded}>\n"));
    assert!(terminal.exits(0).contains("Signed in."));
}

#[test]
fn a_redirect_uri_off_this_machine_is_refused() {
    let world = World::new();
    for uri in ["https://localhost/callback", "http://example.com/callback", "localhost:8976"] {
        let line = format!("login --redirect-uri {uri}");
        User::at(world.fixture()).run(&line).exits(2).says("no redirect URI");
    }
}

#[test]
fn an_api_that_cannot_confirm_the_token_leaves_the_old_sign_in() {
    let (world, gateway) = crate::gateway::Gateway::start();
    let person = User::at(world.fixture());
    person.pipe("login --with-token", &world.fixture().approver.token).exits(0);
    gateway.intercept(|_, _| Some(404));
    let failed = person.pipe("login --with-token", &world.fixture().admin.token).exits(1);
    assert!(failed.err.contains("Nothing was stored") && !failed.err.contains("Signed in"));
    gateway.behave();
    assert_eq!(person.json("whoami", 0)["subject_id"], world.fixture().approver.subject_id);
}

#[test]
fn esc_ends_each_way_of_signing_in() {
    let world = World::new();
    for (flags, prompt) in [
        ("", "/oidc/authorize"),
        ("--no-browser", "Address:"),
        ("--device", "Enter this code"),
        ("--with-token", "not shown:"),
    ] {
        let mut terminal = Terminal::run(&User::at(world.fixture()), &format!("login {flags}"));
        terminal.press(prompt, ESC);
        assert!(terminal.exits(1).contains("cancelled"), "{flags}");
    }
}

#[test]
fn a_token_that_is_typed_is_not_shown() {
    let world = World::new();
    let token = &world.fixture().approver.token;
    let mut terminal = Terminal::run(&User::at(world.fixture()), "login --with-token");
    terminal.answer("not shown:", token);
    let shown = terminal.exits(0);
    assert!(shown.contains("Signed in.") && !shown.contains(&token[..20]), "{shown}");
}

fn shows_a_secret(ran: &Ran) -> bool {
    ["s3cret", "e30."].iter().any(|secret| ran.out.contains(secret) || ran.err.contains(secret))
}

/// One server as the API and the provider, and a person who has signed in there by a code. Its
/// first refresh token is `r1`, and its answers are written as loosely as real providers' are.
struct OddProvider {
    server: wiremock::MockServer,
    person: User,
}

impl OddProvider {
    fn signed_in(token_seconds: i64) -> Self {
        Self::signed_in_with("", token_seconds, |_| {})
    }

    /// The answers that `prepare` sets up go before the usual ones.
    fn signed_in_with(flags: &str, token_seconds: i64, prepare: impl FnOnce(&Self)) -> Self {
        let server = canned(&[]);
        let origin = server.uri();
        let provider =
            Self { server, person: User::new().with("BASE_URL", &format!("{origin}/v1")) };
        prepare(&provider);
        let discovery = json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "device_authorization_endpoint": format!("{origin}/device"),
        });
        let started = json!({
            "device_code": "d", "user_code": "u", "expires_in": "900", "interval": "1",
            "verification_uri": origin, "verification_url": origin,
        });
        let tokens = json!({
            "id_token": provider.id_token("lead", token_seconds), "refresh_token": "r1",
            "expires_in": "3599", "scope": ["openid"],
        });
        provider.answers(Mock::given(path("/.well-known/openid-configuration")), 200, discovery);
        provider.answers(Mock::given(path("/device")), 200, started);
        provider.answers(Mock::given(body_string_contains("device_code=d")), 200, tokens);
        provider.answers(Mock::given(path("/v1/consents/pending")), 200, json!({ "items": [] }));
        let login = format!("-v login --device --issuer {origin} {flags}");
        let signed_in = provider.person.with("CLIENT_SECRET", "s3cret").run(&login).exits(0);
        assert!(!shows_a_secret(&signed_in), "{}", signed_in.transcript());
        provider
    }

    fn id_token(&self, sub: &str, seconds: i64) -> String {
        let exp = jiff::Timestamp::now().as_second() + seconds;
        let claims =
            json!({ "iss": self.server.uri(), "aud": "mandaitor-cli", "sub": sub, "exp": exp });
        UnsignedToken::new(&json!({}), &claims).unwrap().with_signature(b"x")
    }

    fn answers(&self, request: wiremock::MockBuilder, status: u16, body: Value) {
        let answer = ResponseTemplate::new(status).set_body_json(body);
        block_on(request.respond_with(answer).mount(&self.server));
    }

    fn refreshes(&self, spent: &str, status: u16, body: Value) {
        let request = Mock::given(body_string_contains(format!("refresh_token={spent}")));
        self.answers(request, status, body);
    }

    /// The value of a form's field in the last request that has it.
    fn last_sent(&self, name: &str) -> Option<String> {
        let requests = block_on(self.server.received_requests()).unwrap();
        let fields = requests.iter().flat_map(|it| url::form_urlencoded::parse(&it.body));
        fields.filter(|(field, _)| field == name).map(|(_, value)| value.into_owned()).last()
    }

    fn times_spent(&self, refresh_token: &str) -> usize {
        let requests = block_on(self.server.received_requests()).unwrap();
        let spent = format!("refresh_token={refresh_token}");
        requests.iter().filter(|it| String::from_utf8_lossy(&it.body).contains(&spent)).count()
    }
}

#[test]
fn a_refresh_with_no_id_token_keeps_its_new_refresh_token() {
    let provider = OddProvider::signed_in(50);
    provider.refreshes("r1", 200, json!({ "access_token": "a", "refresh_token": "r2" }));
    provider.refreshes("r2", 200, json!({ "id_token": provider.id_token("lead", 3600) }));
    provider.person.run("inbox --json").exits(0).says("the provider gave no ID token");
    assert_eq!(provider.person.run("inbox --json").exits(0).err, "");
    assert_eq!(provider.times_spent("r1"), 1);
    assert_eq!(provider.times_spent("r2"), 1);
}

#[test]
fn a_refresh_token_that_is_refused_is_not_sent_again() {
    let provider = OddProvider::signed_in(50);
    provider.refreshes("r1", 400, json!({ "error": "invalid_grant" }));
    provider.person.run("inbox --json").exits(0).says("could not be renewed");
    provider.person.run("inbox --json").exits(0);
    assert_eq!(provider.times_spent("r1"), 1);
}

#[test]
fn a_refused_token_is_renewed_but_never_into_another_persons() {
    for (sub, code) in [("lead", 0), ("deputy", 4)] {
        let provider = OddProvider::signed_in(3600);
        let renewed = provider.id_token(sub, 7200);
        provider.refreshes("r1", 200, json!({ "id_token": renewed }));
        let bearer = header("authorization", format!("Bearer {renewed}"));
        provider.answers(Mock::given(bearer), 200, json!({}));
        provider.answers(Mock::given(path("/v1/tools")), 401, json!({ "error": "UNAUTHORIZED" }));
        provider.person.run("api GET /tools").exits(code);
    }
}

#[test]
fn a_renewal_logs_no_secret() {
    let provider = OddProvider::signed_in(50);
    let id_token = provider.id_token("lead", 3600);
    assert!(id_token.starts_with("e30."));
    provider.refreshes("r1", 200, json!({ "id_token": id_token, "refresh_token": "s3cret" }));
    let renewed = provider.person.run("-v inbox").exits(0);
    assert_eq!(provider.times_spent("r1"), 1);
    assert!(!shows_a_secret(&renewed), "{}", renewed.transcript());
}

#[test]
fn the_device_flow_polls_on_after_a_gateways_error_page() {
    OddProvider::signed_in_with("", 3600, |provider| {
        let page = ResponseTemplate::new(502).set_body_raw("<h1>Bad gateway</h1>", "text/html");
        let once = Mock::given(path("/token")).respond_with(page).up_to_n_times(1).expect(1);
        block_on(once.mount(&provider.server));
    });
}

#[test]
fn the_device_flow_sends_a_challenge_to_a_provider_that_demands_one() {
    let provider = OddProvider::signed_in_with("", 3600, |provider| {
        let has_none = |request: &wiremock::Request| {
            !String::from_utf8_lossy(&request.body).contains("code_challenge_method=S256")
        };
        let request = Mock::given(path("/device")).and(has_none);
        provider.answers(request, 400, json!({ "error": "invalid_request" }));
    });
    let verifier = provider.last_sent("code_verifier").unwrap();
    assert_eq!(provider.last_sent("code_challenge"), Some(sha256_base64url(verifier.as_bytes())));
}

#[test]
fn only_entra_id_gets_the_scopes_again_at_a_renewal() {
    for (flags, names_the_audience) in [("--provider entra", true), ("", false)] {
        let flags = format!("{flags} --token id --audience api://mandaitor");
        let provider = OddProvider::signed_in_with(&flags, 50, |_| {});
        provider.refreshes("r1", 200, json!({ "id_token": provider.id_token("lead", 3600) }));
        provider.person.run("inbox --json").exits(0);
        let requests = block_on(provider.server.received_requests()).unwrap();
        let mut bodies = requests.iter().map(|it| String::from_utf8_lossy(&it.body));
        let renewal = bodies.find(|body| body.contains("refresh_token=r1")).unwrap();
        assert_eq!(renewal.contains("scope="), names_the_audience, "{renewal}");
        assert_eq!(renewal.contains("mandaitor%2F.default"), names_the_audience, "{renewal}");
    }
}
