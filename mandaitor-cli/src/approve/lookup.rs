//! Finds the consent request that a person means by an id, a record's number or a pasted link.

use jiff::Timestamp;
use mandaitor_sdk::internal::normalize_requisition;
use mandaitor_sdk::model::{Consent, ConsentStatus};
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{Result, TenantClient};
use url::Url;

use crate::config::Context;
use crate::failure::{Exit, Failure};
use crate::ui;

/// Returns the id in a link, or `text` itself if it is not a link.
///
/// Only the id is taken from a link. The link is never opened, and its host never replaces the
/// configured service.
pub fn parse_id(text: &str) -> Result<String, Failure> {
    let text = text.trim().trim_matches(['<', '>']);
    let link = match Url::parse(text) {
        Ok(url) if url.scheme().starts_with("http") => url,
        _ => return Ok(text.to_owned()),
    };
    let parts = || link[url::Position::BeforePath..].split(['/', '?', '&', '=', '#']);
    let with_prefix = |prefix| parts().find(|part: &&str| part.starts_with(prefix));
    let after_keyword =
        || parts().skip_while(|part| !["executions", "focus", "consents"].contains(part)).nth(1);
    match with_prefix("cns_").or(with_prefix("exe_")).or_else(after_keyword) {
        Some(id) if !id.is_empty() => Ok(id.to_owned()),
        _ => Err(Failure::usage("that link names no execution or consent request")),
    }
}

pub struct FoundConsent {
    pub consent: Consent,
    /// False only if the person's whole inbox was read, and the request is not in it.
    pub may_be_in_inbox: bool,
}

/// Returns the requests that `name` can mean. Only a record's number can match several.
///
/// Ids are opaque, so `name` is tried against the inbox, then as a consent's id, and then as an
/// execution's id. The inbox comes first because every approver may read it. A record's number is
/// looked for only in the inbox.
pub async fn search(client: &TenantClient, name: &str) -> Result<Vec<FoundConsent>> {
    let inbox = client.pending_consents().await?;
    let record = normalize_requisition(name).unwrap_or(name);
    let mut by_id = Vec::new();
    let mut by_record = Vec::new();
    for consent in inbox.items {
        if consent.consent_id == name || execution_id(&consent) == Some(name) {
            by_id.push(FoundConsent { consent, may_be_in_inbox: true });
        } else if Card::of(&consent).record.is_some_and(|id| id == name || id == record) {
            by_record.push(FoundConsent { consent, may_be_in_inbox: true });
        }
    }
    if !by_id.is_empty() {
        by_id.truncate(1);
        return Ok(by_id);
    }
    if !by_record.is_empty() {
        return Ok(by_record);
    }
    let mut consent = none_if_unreadable(client.consent(name).await)?;
    if consent.is_none()
        && let Some(found) = none_if_unreadable(client.execution(name).await)?
        && let Some(approval) = found.execution.approval
    {
        consent = none_if_unreadable(client.consent(&approval.consent_id).await)?;
    }
    Ok(match consent {
        Some(consent) => vec![FoundConsent { consent, may_be_in_inbox: inbox.may_be_cut }],
        None => Vec::new(),
    })
}

/// Returns the only match, if any. Fails if there are several: two executions can wait for one
/// record, and a guess could approve the wrong one.
pub fn at_most_one(
    mut found: Vec<FoundConsent>,
    name: &str,
) -> Result<Option<FoundConsent>, Failure> {
    if found.len() > 1 {
        let describe = |FoundConsent { consent, .. }: &FoundConsent| {
            format!("{} ({})", display_id(consent), Card::of(consent).stakes)
        };
        let ids: Vec<_> = found.iter().map(describe).collect();
        let message =
            format!("{} requests wait for {name}: {}", ids.len(), ui::comma_separated(&ids));
        return Err(Failure::usage(message).hint("Name one of them by its id."));
    }
    Ok(found.pop())
}

/// Returns the approval that is now pending for the execution of `old`, if there is one.
pub async fn replacement(client: &TenantClient, old: &Consent) -> Result<Option<FoundConsent>> {
    let Some(id) = execution_id(old) else { return Ok(None) };
    let mut found = search(client, id).await?.into_iter();
    Ok(found.find(|it| execution_id(&it.consent) == Some(id) && is_pending(&it.consent)))
}

/// Builds the failure for an id that matches nothing. A person with two tenants gets links for
/// both, so their other profiles are searched, and the hint names the profile that has the request.
pub async fn not_found(context: &Context, id: &str) -> Failure {
    let failure = Failure::new(
        Exit::Other,
        "NOT_FOUND",
        format!("nothing in your inbox is for {id}, and no approval that you can read has that id"),
    );
    let mut unsearched = Vec::new();
    for other in context.other_profiles() {
        let Ok(Some(client)) = other.signed_in().await else { continue };
        let flag = format!("--profile {}", other.profile_name);
        match search(&client, id).await {
            Ok(found) if found.is_empty() => {}
            Ok(_) => return failure.hint(format!("Another of your profiles has it: pass {flag}.")),
            Err(_) => unsearched.push(flag),
        }
    }
    let mut hint =
        "`mandaitor inbox` lists what waits for you, and `mandaitor history` what has ended."
            .to_owned();
    if !unsearched.is_empty() {
        hint += &format!(" If it is another tenant's, try {}.", unsearched.join(" or "));
    }
    failure.hint(hint)
}

pub fn execution_id(consent: &Consent) -> Option<&str> {
    consent.execution.as_ref()?.execution_id.as_deref()
}

/// Returns the id that people know a request by: its execution's, or else the consent's own.
pub fn display_id(consent: &Consent) -> &str {
    execution_id(consent).unwrap_or(&consent.consent_id)
}

pub fn expiry(consent: &Consent) -> Option<Timestamp> {
    consent.expires_at.as_ref()?.timestamp()
}

/// A request with no status counts as pending, because the inbox may leave the status out.
pub fn is_pending(consent: &Consent) -> bool {
    consent.status.as_ref().is_none_or(|status| *status == ConsentStatus::Pending)
}

/// Turns the errors that mean "this person can read nothing under that id" into `None`, so that the
/// search can go on.
fn none_if_unreadable<T>(read: Result<T>) -> Result<Option<T>> {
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
    use super::parse_id;

    #[test]
    fn the_id_is_parsed_from_a_link() {
        for (pasted, id) in [
            (" exe_1 ", "exe_1"),
            ("https://app.example/t/tnt_1/executions/exe_1?utm=x", "exe_1"),
            ("<https://app.example/inbox?focus=cns_1>", "cns_1"),
            ("https://app.example/#/executions/4711/", "4711"),
        ] {
            assert_eq!(parse_id(pasted).unwrap(), id);
        }
        assert!(parse_id("https://app.example/executions/").is_err());
    }
}
