//! An HTTP client for the control routes of a running mock, which are under `/_mock`.

use mandaitor_mock_server::{DEFAULT_PORT, Fixture};
use mandaitor_sdk::reqwest::Method;
use mandaitor_sdk::{BaseUrl, Connection, Credential, RetryPolicy, TenantClient};
use serde::Serialize;
use serde_json::{Value, json};

use crate::args::GlobalFlags;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::Output;

/// The environment variable that has the mock's control token.
pub const TOKEN_VARIABLE: &str = "MANDAITOR_MOCK_TOKEN";

/// A client that controls one tenant of a running mock.
pub struct ControlClient {
    client: TenantClient,
    /// `None` means the mock's default tenant.
    tenant_id: Option<String>,
}

impl ControlClient {
    /// Returns a client for the mock at the base URL in the flags, the environment or a named
    /// profile, or else for the mock on the default port.
    ///
    /// The default profile is ignored, and the hosted service is never treated as a mock.
    pub fn find(global: &GlobalFlags, out: Output) -> Result<Self> {
        let variables = mandaitor_sdk::Settings::from_env()?;
        let named_url = global.base_url.clone().or(variables.base_url.clone());
        let is_hosted =
            |url: &String| BaseUrl::parse(url).is_ok_and(|url| url == BaseUrl::default());
        let base_url = match global.profile {
            Some(_) => global.base_url.clone(),
            None => Some(named_url.filter(|url| !is_hosted(url)).unwrap_or_else(default_url)),
        };
        let context = Context::load(&GlobalFlags { base_url, ..global.clone() }, out)?;
        if *context.base_url() == BaseUrl::default() {
            return Err(Failure::usage(
                "that profile is for the hosted service, which is not a mock",
            ));
        }
        let named_tenant = if global.profile.is_some() {
            context.settings.tenant()
        } else {
            global.tenant.as_deref().or(variables.tenant())
        };
        Self::new(context.base_url(), named_tenant, 2)
    }

    pub(super) fn new(api: &BaseUrl, tenant_id: Option<&str>, retries: u32) -> Result<Self> {
        let origin = api.url().origin().ascii_serialization();
        let control = BaseUrl::danger_parse_allowing_http(&format!("{origin}/_mock"))?;
        // A client needs some credential, and a mock with no control token ignores it.
        let token = std::env::var(TOKEN_VARIABLE)
            .ok()
            .filter(|token| !token.is_empty())
            .unwrap_or_else(|| "none".to_owned());
        let connection = Connection::new(control).retry(RetryPolicy::retries(retries));
        Ok(Self {
            client: TenantClient::new(connection, Credential::person(&token.into())?),
            tenant_id: tenant_id.map(str::to_owned),
        })
    }

    pub fn for_default_tenant(self) -> Self {
        Self { tenant_id: None, ..self }
    }

    /// Calls the route at `path` under `/_mock`, and adds a hint to the common failures.
    pub async fn call(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<Value> {
        let segments: Vec<String> = path
            .iter()
            .map(|segment| url::form_urlencoded::byte_serialize(segment.as_bytes()).collect())
            .collect();
        let answer = self.client.raw(method, &segments.join("/"), body.as_ref()).await;
        answer.map_err(|error| match Failure::from(error) {
            failure if failure.exit == Exit::Unreachable => {
                failure.hint("Start one with `mandaitor mock serve`, or name it with --base-url.")
            }
            failure if failure.exit == Exit::Credential => failure
                .hint("Set MANDAITOR_MOCK_TOKEN to the value that the mock was started with."),
            failure if failure.error == "NOT_FOUND" && self.tenant_id.is_some() => {
                failure.hint("If the mock has restarted, run: eval \"$(mandaitor mock env)\"")
            }
            failure => failure,
        })
    }

    pub async fn fixture(&self) -> Result<Fixture> {
        let fixture = match &self.tenant_id {
            Some(tenant_id) => {
                self.call(Method::GET, &["tenants", tenant_id, "fixture"], None).await?
            }
            None => self.call(Method::GET, &["fixture"], None).await?,
        };
        serde_json::from_value(fixture)
            .map_err(|error| Failure::io("that server is not a mock", &error))
    }

    async fn call_in_tenant(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<Value> {
        let tenant_id = match &self.tenant_id {
            Some(tenant_id) => tenant_id.clone(),
            None => self.fixture().await?.tenant_id,
        };
        self.call(method, &[&["tenants", &tenant_id], path].concat(), body).await
    }

    /// Gets one of the tenant's resources, such as `clock` or `writes`.
    pub async fn read(&self, resource: &str) -> Result<Value> {
        self.call_in_tenant(Method::GET, &[resource], None).await
    }

    /// Sends `body` to the tenant's route at `path`.
    pub async fn change(
        &self,
        method: Method,
        path: &[&str],
        body: impl Serialize,
    ) -> Result<Value> {
        self.call_in_tenant(method, path, Some(json!(body))).await
    }
}

pub fn default_url() -> String {
    format!("http://127.0.0.1:{DEFAULT_PORT}/v1")
}
