//! Reads who a person is from the claims of their token, and derives the subject id by which
//! mandates name them.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::provider::{IdentityProvider, OTHER_PROVIDER, SubjectClaims};
use crate::model::mandate_rules::is_person_subject_id;

/// What a person's token says about them. [`Credential::identity`](crate::Credential::identity)
/// returns this.
///
/// The SDK does not verify the token, so do not base access decisions on these fields. Only the API
/// checks it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Identity {
    /// The token's `sub`.
    pub sub: Option<String>,
    /// The token's `iss`.
    pub issuer: Option<String>,
    /// The token's `aud`.
    pub audience: Vec<String>,
    /// The person's email address.
    pub email: Option<String>,
    /// The id of the person's tenant.
    pub tenant_id: Option<String>,
    /// Whether the token shows a sign-in with MFA. Many providers never show that.
    pub mfa: bool,
    /// When the token expires.
    pub expires_at: Option<Timestamp>,
    /// Entra's id for the user.
    oid: Option<String>,
    /// Entra's id for the user's directory.
    tid: Option<String>,
    /// Okta's id for the user.
    uid: Option<String>,
}

impl Identity {
    /// Returns the subject id by which a mandate must name this person, or `None` if the token does
    /// not determine it.
    ///
    /// Cognito, Entra ID, Okta, Auth0, Google and IAM Identity Center are recognized by their
    /// issuers. A token from any other issuer needs the `oidc_prefix` that Mandaitor gave that
    /// provider.
    pub fn subject_id(&self, oidc_prefix: Option<&str>) -> Option<String> {
        let provider = self.issuer.as_deref().and_then(IdentityProvider::from_issuer);
        let provider = provider
            .or_else(|| IdentityProvider::from_name(oidc_prefix?))
            .unwrap_or(&OTHER_PROVIDER);
        let id = match provider.subject_claims {
            SubjectClaims::Sub => self.sub.clone()?,
            SubjectClaims::OidAtTid => format!("{}@{}", self.oid.as_ref()?, self.tid.as_ref()?),
            SubjectClaims::UidOrSub => self.uid.clone().or(self.sub.clone())?,
        };
        if is_person_subject_id(&id) {
            // The claim is already a whole subject id.
            return Some(id);
        }
        match provider.prefix {
            Some(prefix) => Some(format!("{prefix}:{id}")),
            None => Some(format!("oidc:{}:{id}", oidc_prefix?)),
        }
    }

    pub(super) fn from_claims(claims: Map<String, Value>) -> Self {
        let text = |name: &str| Some(claims.get(name)?.as_str()?.to_owned());
        let texts = |name: &str| match claims.get(name) {
            Some(Value::Array(items)) => {
                items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
            }
            _ => Vec::from_iter(text(name)),
        };
        let expiry = claims.get("exp").and_then(Value::as_i64);
        Self {
            sub: text("sub"),
            issuer: text("iss"),
            audience: texts("aud"),
            email: text("email"),
            tenant_id: text("tenant_id").or_else(|| text("custom:tenant_id")),
            mfa: texts("amr").iter().any(|method| method == "mfa"),
            expires_at: expiry.and_then(|seconds| Timestamp::from_second(seconds).ok()),
            oid: text("oid"),
            tid: text("tid"),
            uid: text("uid"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn subject_id(mut claims: Value, issuer: &str, prefix: Option<&str>) -> Option<String> {
        claims["iss"] = issuer.into();
        Identity::from_claims(serde_json::from_value(claims).unwrap()).subject_id(prefix)
    }

    #[test]
    fn each_provider_is_known_by_its_issuer() {
        let claims = json!({ "sub": "s", "oid": "o", "tid": "t", "uid": "u" });
        for (issuer, expected) in [
            ("https://cognito-idp.eu-central-1.amazonaws.com/eu-central-1_A", "cognito:s"),
            ("https://login.microsoftonline.com/t/v2.0", "oidc:entra:o@t"),
            ("https://acme.okta.com/oauth2/default", "oidc:okta:u"),
            ("https://acme.eu.auth0.com/", "oidc:auth0:s"),
            ("https://accounts.google.com", "oidc:google:s"),
            ("accounts.google.com", "oidc:google:s"),
            ("https://identitycenter.amazonaws.com/ssoins-1", "oidc:aws-idc:s"),
            ("https://sso.amazonaws.com", "oidc:aws-idc:s"),
            ("https://login.example.com", "oidc:acme:s"),
            ("https://notokta.com", "oidc:acme:s"),
            ("https://example.com//cognito-idp.a.amazonaws.com", "oidc:acme:s"),
        ] {
            assert_eq!(subject_id(claims.clone(), issuer, Some("acme")).unwrap(), expected);
        }
    }

    #[test]
    fn a_subject_id_is_not_guessed() {
        let only_sub = json!({ "sub": "s", "tid": "t" });
        assert_eq!(subject_id(only_sub.clone(), "https://login.example.com", None), None);
        assert_eq!(subject_id(only_sub, "https://login.microsoftonline.com/t/v2.0", None), None);
    }
}
