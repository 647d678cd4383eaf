//! The settings for signing in with an identity provider. [`Provider`] is both the flags of `login`
//! and the part of a profile that remembers them.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mandaitor_sdk::internal::{IdentityProvider, OTHER_PROVIDER, PROVIDERS, TokenKind};
use serde::{Deserialize, Serialize};

#[derive(Args, Clone, Default, Serialize, Deserialize)]
pub struct Provider {
    /// The kind of identity provider; unless set, the issuer's host tells
    #[arg(long = "provider", value_name = "NAME", value_parser = PossibleValuesParser::new(PROVIDERS.iter().map(|it| it.name)))]
    pub name: Option<String>,
    /// The OpenID Connect issuer; a mock is its own
    #[arg(long, value_name = "URL")]
    pub issuer: Option<String>,
    /// The client id that the administrator registered there. A secret goes in MANDAITOR_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
    /// Ask for an access token with this audience, and send that token
    #[arg(long, value_name = "AUDIENCE")]
    pub audience: Option<String>,
    /// Ask for these scopes, with spaces between them, in place of the provider's usual ones
    #[arg(long, value_name = "SCOPES")]
    pub scope: Option<String>,
    /// The kind of token to send to Mandaitor; unless set, the provider's usual one
    #[arg(long, value_name = "KIND", value_parser = token_kind())]
    pub token: Option<TokenKind>,
    /// The registered redirect URI, on localhost or 127.0.0.1. With no port, any free one is used
    #[arg(long, value_name = "URL", conflicts_with = "port")]
    pub redirect_uri: Option<String>,
    /// The port of the default redirect URI, http://127.0.0.1/callback; any free one unless set
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// The prefix that Mandaitor gave a provider of your own, as in oidc:PREFIX:SUB
    #[arg(long, value_name = "PREFIX")]
    pub subject_prefix: Option<String>,
}

impl Provider {
    /// Fills in what these flags leave open, first from the `stored` settings and then from the
    /// defaults of the SDK's table of providers.
    pub fn with_defaults_from(mut self, stored: &Self) -> Self {
        if self.issuer.is_none() && self.name != stored.name {
            self.issuer = self.kind().issuer.map(str::to_owned);
        }
        if let Some(issuer) = &mut self.issuer
            && !issuer.contains("://")
        {
            issuer.insert_str(0, "https://");
        }
        // The stored settings, such as the client id, belong to the stored issuer. They are not
        // used with another.
        if self.issuer.is_none() || self.issuer == stored.issuer {
            self = self.merge_stored(stored.clone());
        }
        let default_token =
            if self.audience.is_some() { TokenKind::Access } else { self.kind().token };
        self.token.get_or_insert(default_token);
        self
    }

    /// Takes each setting that no flag gives from `stored`, which is for the same issuer. The
    /// stored kind of token is dropped if the provider or the audience changes.
    fn merge_stored(self, stored: Self) -> Self {
        let differs = |given: &Option<String>, stored| given.is_some() && given != stored;
        let has_new_kind_or_audience =
            differs(&self.name, &stored.name) || differs(&self.audience, &stored.audience);
        // A profile that has an issuer but names no kind of token means the ID token.
        let stored_token = match stored.token {
            None if stored.issuer.is_some() => Some(TokenKind::Id),
            token => token,
        };
        let has_redirect = self.redirect_uri.is_some() || self.port.is_some();
        Self {
            name: self.name.or(stored.name),
            issuer: stored.issuer,
            client_id: self.client_id.or(stored.client_id),
            audience: self.audience.or(stored.audience),
            scope: self.scope.or(stored.scope),
            token: if has_new_kind_or_audience { self.token } else { self.token.or(stored_token) },
            redirect_uri: if has_redirect { self.redirect_uri } else { stored.redirect_uri },
            port: if has_redirect { self.port } else { stored.port },
            subject_prefix: self.subject_prefix.or(stored.subject_prefix),
        }
    }

    /// Returns this provider's row in the SDK's table of providers, by its name or else by its
    /// issuer.
    pub fn kind(&self) -> &'static IdentityProvider {
        let named = self.name.as_deref().and_then(IdentityProvider::from_name);
        named
            .or_else(|| IdentityProvider::from_issuer(self.issuer.as_ref()?))
            .unwrap_or(&OTHER_PROVIDER)
    }

    /// Returns the `PREFIX` of subject ids such as `oidc:PREFIX:SUB`, for a token whose issuer does
    /// not determine it.
    pub fn prefix(&self) -> Option<&str> {
        self.subject_prefix
            .as_deref()
            .or(self.name.as_deref().filter(|name| *name != OTHER_PROVIDER.name))
    }
}

fn token_kind() -> impl TypedValueParser<Value = TokenKind> {
    PossibleValuesParser::new(["id", "access"])
        .map(|kind| if kind == "id" { TokenKind::Id } else { TokenKind::Access })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn token_after(flags: Value, stored: Value) -> TokenKind {
        let flags: Provider = serde_json::from_value(flags).unwrap();
        let stored: Provider = serde_json::from_value(stored).unwrap();
        flags.with_defaults_from(&stored).token.unwrap()
    }

    #[test]
    fn a_profile_keeps_its_kind_of_token_until_a_flag_asks_for_another() {
        let okta = json!({ "issuer": "https://acme.okta.com" });
        assert_eq!(token_after(okta.clone(), json!({})), TokenKind::Access);
        for (flags, kind) in [
            (json!({}), TokenKind::Id),
            (okta.clone(), TokenKind::Id),
            (json!({ "issuer": "acme.okta.com" }), TokenKind::Id),
            (json!({ "token": "access" }), TokenKind::Access),
            (json!({ "name": "okta" }), TokenKind::Access),
            (json!({ "audience": "api" }), TokenKind::Access),
            (json!({ "audience": "api", "token": "id" }), TokenKind::Id),
        ] {
            assert_eq!(token_after(flags.clone(), okta.clone()), kind, "{flags}");
        }
    }
}
