//! Mandates that cover the same records, of which only the strictest counts.

use mandaitor_sdk::model::{Mandate, MandateStatus, RELEASE_ACTION};

use super::marks::{command_that_finishes, replaced_mandate_id};
use super::view::has_ended;

/// A warning, if both grant the same agent a release of the same records.
pub fn warning(one: &Mandate, other: &Mandate) -> Option<String> {
    let grants = |it: &Mandate| {
        !has_ended(it)
            && it.status != Some(MandateStatus::Suspended)
            && !it.forbids()
            && it.actions().iter().any(|action| action == RELEASE_ACTION)
    };
    // A pattern that covers another's text covers some of the same records.
    let reaches = |a: &Mandate, b: &Mandate| b.resources().iter().any(|it| a.covers_resource(it));
    let overlap = one.mandate_id != other.mandate_id
        && one.is_delegated_to(&other.delegate.as_ref()?.subject_id)
        && grants(one)
        && grants(other)
        && (reaches(one, other) || reaches(other, one));
    if overlap && replaced_mandate_id(other) == Some(&one.mandate_id) {
        let (old, new) = (&one.mandate_id, &other.mandate_id);
        return Some(format!(
            "{new} is to replace {old}, and until then the stricter one decides: run {}",
            command_that_finishes(other)?
        ));
    }
    overlap.then(|| {
        format!(
            "{} and {} cover the same records, and while both are active the stricter one decides. \
             To change the terms, use `mandaitor mandates replace`, or revoke one of them",
            one.mandate_id, other.mandate_id
        )
    })
}
