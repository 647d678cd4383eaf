//! From what a person pastes to the consent request that it means.

use mandaitor_sdk::model::{Consent, ConsentStatus};
use mandaitor_sdk::{Result, TenantClient};
use url::Url;

use crate::failure::{Exit, Failure};

/// A link gives only its id. It is never opened, and never changes the service.
pub fn id_in(text: &str) -> Result<String, Failure> {
    let text = text.trim().trim_matches(['<', '>']);
    let Some(link) = Url::parse(text).ok().filter(|url| url.scheme().starts_with("http")) else {
        return Ok(text.to_owned());
    };
    let words = || link[url::Position::BeforePath..].split(['/', '?', '&', '=', '#']);
    let by_prefix = |prefix| words().find(|word: &&str| word.starts_with(prefix));
    let by_place =
        || words().skip_while(|word| !["executions", "focus", "consents"].contains(word)).nth(1);
    let id = by_prefix("cns_").or(by_prefix("exe_")).or_else(by_place).filter(|id| !id.is_empty());
    id.map(str::to_owned)
        .ok_or_else(|| Failure::usage("that link names no execution or consent request"))
}

/// Ids are opaque, so each route is asked in turn. The inbox comes first, as every approver may
/// read it.
pub async fn consent(client: &TenantClient, id: &str) -> Result<Option<Consent>> {
    let is_meant =
        |consent: &Consent| consent.consent_id == id || execution_id(consent) == Some(id);
    if let Some(pending) = client.pending_consents().await?.items.into_iter().find(is_meant) {
        return Ok(Some(pending));
    }
    if let Some(consent) = if_readable(client.consent(id).await)? {
        return Ok(Some(consent));
    }
    match if_readable(client.execution(id).await)?.and_then(|found| found.execution.approval) {
        Some(approval) => if_readable(client.consent(&approval.consent_id).await),
        None => Ok(None),
    }
}

/// The approval that now waits in place of `old`.
pub async fn replacement(client: &TenantClient, old: &Consent) -> Result<Option<Consent>> {
    let Some(id) = execution_id(old) else { return Ok(None) };
    Ok(consent(client, id).await?.filter(is_pending))
}

pub fn not_found(id: &str) -> Failure {
    Failure::new(
        Exit::Other,
        "NOT_FOUND",
        format!("there is no approval for {id} that you can read"),
    )
    .hint("`mandaitor inbox` lists what waits for you.")
}

pub fn execution_id(consent: &Consent) -> Option<&str> {
    consent.execution.as_ref()?.execution_id.as_deref()
}

/// The inbox may not state the status of what it lists.
pub fn is_pending(consent: &Consent) -> bool {
    consent.status.as_ref().is_none_or(|status| *status == ConsentStatus::Pending)
}

fn if_readable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error)
            if error.api().is_some_and(|refusal| matches!(refusal.status, 400 | 403 | 404)) =>
        {
            Ok(None)
        }
        Err(error)
            if matches!(
                error.kind(),
                mandaitor_sdk::ErrorKind::Config(mandaitor_sdk::ConfigError::MissingTenant)
            ) =>
        {
            Ok(None)
        }
        read => read.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::id_in;

    #[test]
    fn a_link_gives_its_id() {
        for (pasted, id) in [
            (" exe_1 ", "exe_1"),
            ("https://app.example/t/tnt_1/executions/exe_1?utm=x", "exe_1"),
            ("<https://app.example/inbox?focus=cns_1>", "cns_1"),
            ("https://app.example/#/executions/4711/", "4711"),
        ] {
            assert_eq!(id_in(pasted).unwrap(), id);
        }
        assert!(id_in("https://app.example/executions/").is_err());
    }
}
