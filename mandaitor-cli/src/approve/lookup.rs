//! From what a person pastes to the consent request that it means.

use jiff::Timestamp;
use mandaitor_sdk::internal::normalize_requisition;
use mandaitor_sdk::model::{Consent, ConsentStatus};
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{Result, TenantClient};
use url::Url;

use crate::config::Context;
use crate::failure::{Exit, Failure};
use crate::ui;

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

pub struct Found {
    pub consent: Consent,
    /// False only if the whole inbox was read, and it is not there.
    pub may_be_in_inbox: bool,
}

/// The requests that `name` can mean. Ids are opaque, so each route is asked in turn. The inbox
/// comes first, as every approver may read it, and only there does a record's number count.
pub async fn search(client: &TenantClient, name: &str) -> Result<Vec<Found>> {
    let inbox = client.pending_consents().await?;
    let record = normalize_requisition(name).unwrap_or(name);
    let (mut by_id, mut by_record) = (Vec::new(), Vec::new());
    for consent in inbox.items {
        if consent.consent_id == name || execution_id(&consent) == Some(name) {
            by_id.push(Found { consent, may_be_in_inbox: true });
        } else if Card::of(&consent).record.is_some_and(|id| id == name || id == record) {
            by_record.push(Found { consent, may_be_in_inbox: true });
        }
    }
    by_id.truncate(1);
    if let Some(found) = [by_id, by_record].into_iter().find(|found| !found.is_empty()) {
        return Ok(found);
    }
    let mut consent = if_readable(client.consent(name).await)?;
    if consent.is_none()
        && let Some(found) = if_readable(client.execution(name).await)?
        && let Some(approval) = found.execution.approval
    {
        consent = if_readable(client.consent(&approval.consent_id).await)?;
    }
    Ok(Vec::from_iter(consent.map(|consent| Found { consent, may_be_in_inbox: inbox.may_be_cut })))
}

/// Two executions can wait on one record, and a guess could approve the wrong one.
pub fn only(mut found: Vec<Found>, name: &str) -> Result<Option<Found>, Failure> {
    if found.len() > 1 {
        let named =
            |it: &Found| format!("{} ({})", id_of(&it.consent), Card::of(&it.consent).stakes);
        let ids = Vec::from_iter(found.iter().map(named));
        let message = format!("{} requests wait for {name}: {}", ids.len(), ui::listed(&ids));
        return Err(Failure::usage(message).hint("Name one of them by its id."));
    }
    Ok(found.pop())
}

/// The approval that now waits in place of `old`.
pub async fn replacement(client: &TenantClient, old: &Consent) -> Result<Option<Found>> {
    let Some(id) = execution_id(old) else { return Ok(None) };
    let mut found = search(client, id).await?.into_iter();
    Ok(found.find(|it| execution_id(&it.consent) == Some(id) && is_pending(&it.consent)))
}

/// A person with two tenants gets links for both, so their other profiles are searched too.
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

/// The id that people know a request by.
pub fn id_of(consent: &Consent) -> &str {
    execution_id(consent).unwrap_or(&consent.consent_id)
}

pub fn expiry(consent: &Consent) -> Option<Timestamp> {
    consent.expires_at.as_ref()?.timestamp()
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
