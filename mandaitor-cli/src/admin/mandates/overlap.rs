//! Warns of two mandates that cover the same records. Only the stricter one decides, which
//! surprises someone who created the second to raise a limit.

use mandaitor_sdk::model::{Mandate, MandateStatus, RELEASE_ACTION};

use super::marks::{command_that_finishes, replaced_mandate_id};
use super::view::has_ended;

/// Returns a warning if both mandates let the same agent release some of the same records.
///
/// If `other` was created to replace `one`, the warning says how to finish that replacement.
pub fn warning(one: &Mandate, other: &Mandate) -> Option<String> {
    if !overlaps(one, other) {
        return None;
    }
    if replaced_mandate_id(other) == Some(&one.mandate_id) {
        let old = &one.mandate_id;
        let new = &other.mandate_id;
        return Some(format!(
            "{new} is to replace {old}, and until then the stricter one decides: run {}",
            command_that_finishes(other)?
        ));
    }
    Some(format!(
        "{} and {} cover the same records, and while both are active the stricter one decides. \
         To change the terms, use `mandaitor mandates replace`, or revoke one of them",
        one.mandate_id, other.mandate_id
    ))
}

fn overlaps(one: &Mandate, other: &Mandate) -> bool {
    let Some(delegate) = &other.delegate else { return false };
    one.mandate_id != other.mandate_id
        && one.is_delegated_to(&delegate.subject_id)
        && grants_release(one)
        && grants_release(other)
        && (covers_part_of(one, other) || covers_part_of(other, one))
}

fn grants_release(mandate: &Mandate) -> bool {
    !has_ended(mandate)
        && mandate.status != Some(MandateStatus::Suspended)
        && !mandate.forbids()
        && mandate.actions().iter().any(|action| action == RELEASE_ACTION)
}

/// Matches the patterns of `other` as if they were plain resources. This finds a pattern that lies
/// within another. It misses two that only cross, such as one for every requisition of a plant and
/// one for a single requisition in every plant.
fn covers_part_of(one: &Mandate, other: &Mandate) -> bool {
    other.resources().iter().any(|pattern| one.covers_resource(pattern))
}
