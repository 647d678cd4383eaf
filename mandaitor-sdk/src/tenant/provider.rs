//! A table of the identity providers that Mandaitor knows, and how they differ. The SDK uses it to
//! derive a person's subject id from a token, and `mandaitor login` to request that token.

use serde::{Deserialize, Serialize};
use url::Url;

/// Which of a sign-in's two tokens goes to the API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenKind {
    /// The ID token. This is the default for a stored sign-in that names no kind.
    #[default]
    Id,
    /// The access token.
    Access,
}

/// The claims that a subject id is made of.
#[derive(Clone, Copy)]
pub(super) enum SubjectClaims {
    Sub,
    /// `<oid>@<tid>`, because Entra's `sub` differs for each application.
    OidAtTid,
    /// `uid`, or else `sub`. Okta's access tokens have the user's id in `uid` and their name in
    /// `sub`, whereas its ID tokens have the id in `sub`.
    UidOrSub,
}

/// How a sign-in asks the provider for an access token's audience.
#[derive(Clone, Copy)]
pub enum AudienceParameter {
    /// The parameter `audience`.
    Audience,
    /// The parameters `audience` and `resource` (RFC 8707). A provider ignores a parameter that it
    /// does not know.
    AudienceAndResource,
    /// The scope `AUDIENCE/.default`.
    DefaultScope,
}

/// What is known about one identity provider.
pub struct IdentityProvider {
    /// The name that `--provider` accepts.
    pub name: &'static str,
    /// The hosts of the provider's issuers, in which `*` matches any text.
    hosts: &'static [&'static str],
    /// The provider's issuer, if it has only one.
    pub issuer: Option<&'static str>,
    /// The prefix of the provider's subject ids, if that is the same for every tenant.
    pub(super) prefix: Option<&'static str>,
    pub(super) subject_claims: SubjectClaims,
    /// The token that Mandaitor accepts from this provider.
    pub token: TokenKind,
    /// The scopes to request. `None` means `openid`, and whichever of `email` and `offline_access`
    /// the provider supports.
    pub scopes: Option<&'static str>,
    /// How to ask the provider for an audience.
    pub audience_parameter: AudienceParameter,
    /// The default audience, for a provider whose access tokens are JWTs only if one is requested.
    pub audience: Option<&'static str>,
    /// Whether the provider grants `offline_access` only with `prompt=consent` (OpenID Connect Core
    /// §11).
    pub offline_needs_consent: bool,
    /// The `prompt` value that makes a person sign in again.
    pub reauthentication_prompt: &'static str,
    /// Whether the provider's native clients have a secret, which then goes in the request's body.
    pub has_secret: bool,
}

const EXAMPLE_AUDIENCE: &str = "https://api.mandaitor.eu";

/// The entry for any other provider that follows OpenID Connect.
pub const OTHER_PROVIDER: IdentityProvider = IdentityProvider {
    name: "other",
    hosts: &[],
    issuer: None,
    prefix: None,
    subject_claims: SubjectClaims::Sub,
    token: TokenKind::Id,
    scopes: None,
    audience_parameter: AudienceParameter::AudienceAndResource,
    audience: None,
    offline_needs_consent: true,
    reauthentication_prompt: "login",
    has_secret: false,
};

const KNOWN_PROVIDER_DEFAULTS: IdentityProvider = IdentityProvider {
    scopes: Some("openid email offline_access"),
    audience_parameter: AudienceParameter::Audience,
    offline_needs_consent: false,
    ..OTHER_PROVIDER
};

/// Every provider, ending with [`OTHER_PROVIDER`].
pub const PROVIDERS: &[IdentityProvider] = &[
    // Cognito and Google issue a refresh token without being asked, and refuse `offline_access`.
    IdentityProvider {
        name: "cognito",
        hosts: &["cognito-idp.*.amazonaws.com"],
        prefix: Some("cognito"),
        scopes: Some("openid email"),
        ..KNOWN_PROVIDER_DEFAULTS
    },
    IdentityProvider {
        name: "entra",
        hosts: &["login.microsoftonline.com"],
        prefix: Some("oidc:entra"),
        subject_claims: SubjectClaims::OidAtTid,
        // `oid` comes only with `profile`.
        scopes: Some("openid profile email offline_access"),
        audience_parameter: AudienceParameter::DefaultScope,
        ..KNOWN_PROVIDER_DEFAULTS
    },
    IdentityProvider {
        name: "okta",
        hosts: &["*.okta.com"],
        prefix: Some("oidc:okta"),
        subject_claims: SubjectClaims::UidOrSub,
        token: TokenKind::Access,
        ..KNOWN_PROVIDER_DEFAULTS
    },
    IdentityProvider {
        name: "auth0",
        hosts: &["*.auth0.com"],
        prefix: Some("oidc:auth0"),
        token: TokenKind::Access,
        audience: Some(EXAMPLE_AUDIENCE),
        ..KNOWN_PROVIDER_DEFAULTS
    },
    IdentityProvider {
        name: "google",
        hosts: &["accounts.google.com"],
        issuer: Some("https://accounts.google.com"),
        prefix: Some("oidc:google"),
        scopes: Some("openid email"),
        reauthentication_prompt: "select_account",
        has_secret: true,
        ..KNOWN_PROVIDER_DEFAULTS
    },
    IdentityProvider {
        name: "aws-idc",
        hosts: &["identitycenter.amazonaws.com", "sso.amazonaws.com"],
        prefix: Some("oidc:aws-idc"),
        token: TokenKind::Access,
        audience: Some(EXAMPLE_AUDIENCE),
        ..KNOWN_PROVIDER_DEFAULTS
    },
    OTHER_PROVIDER,
];

impl IdentityProvider {
    /// Returns the provider with this name.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
    }

    /// Returns the provider that `issuer` belongs to, if it is a known one. The issuer may be a
    /// bare host, because Google writes its own with and without the scheme.
    pub fn from_issuer(issuer: &str) -> Option<&'static Self> {
        let url = Url::parse(issuer).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or(issuer);
        let matches_host = |pattern: &&str| match pattern.split_once('*') {
            Some((start, end)) => host.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => host == *pattern,
        };
        PROVIDERS.iter().find(|provider| provider.hosts.iter().any(matches_host))
    }
}
