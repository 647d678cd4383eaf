//! A client for the control routes of a running mock.

use mandaitor_mock_server::{DEFAULT_PORT, Fixture};
use mandaitor_sdk::reqwest::Method;
use mandaitor_sdk::{BaseUrl, Connection, Credential, RetryPolicy, TenantClient};
use serde::Serialize;
use serde_json::{Value, json};

use super::TOKEN_VARIABLE;
use crate::args::GlobalFlags;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::Output;

/// One tenant of a running mock.
pub struct Remote {
    client: TenantClient,
    tenant_id: Option<String>,
}

impl Remote {
    /// The mock at the base URL, or else the one on the default port. The hosted service and the
    /// default profile are never taken for a mock.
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
        Self::at(context.base_url(), named_tenant, 2)
    }

    pub(super) fn at(api: &BaseUrl, tenant_id: Option<&str>, retries: u32) -> Result<Self> {
        let origin = api.url().origin().ascii_serialization();
        let control = BaseUrl::danger_parse_allowing_http(&format!("{origin}/_mock"))?;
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

    pub fn in_default_tenant(self) -> Self {
        Self { tenant_id: None, ..self }
    }

    pub async fn call(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<Value> {
        let encoded = path.iter().map(|segment| {
            String::from_iter(url::form_urlencoded::byte_serialize(segment.as_bytes()))
        });
        let answer =
            self.client.raw(method, &Vec::from_iter(encoded).join("/"), body.as_ref()).await;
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

    async fn in_tenant(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<Value> {
        let tenant_id = match &self.tenant_id {
            Some(tenant_id) => tenant_id.clone(),
            None => self.fixture().await?.tenant_id,
        };
        self.call(method, &[&["tenants", &tenant_id], path].concat(), body).await
    }

    pub async fn read(&self, list: &str) -> Result<Value> {
        self.in_tenant(Method::GET, &[list], None).await
    }

    pub async fn change(
        &self,
        method: Method,
        path: &[&str],
        body: impl Serialize,
    ) -> Result<Value> {
        self.in_tenant(method, path, Some(json!(body))).await
    }
}

pub fn default_url() -> String {
    format!("http://127.0.0.1:{DEFAULT_PORT}/v1")
}
