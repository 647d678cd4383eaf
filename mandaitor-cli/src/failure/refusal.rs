//! Maps each of the API's refusals to an exit code, and to advice on how to remove its cause.

use mandaitor_sdk::ApiError;
use mandaitor_sdk::model::ErrorCode;

use super::Exit;

pub(super) fn exit_code_and_remedy(refusal: &ApiError) -> (Exit, Option<&'static str>) {
    use ErrorCode::*;
    use Exit::{Credential, NothingDecided, Other, Unreachable};
    let (exit, hint) = match (&refusal.code, refusal.status) {
        (Some(InvalidClient | InvalidGrant | InvalidToken), _) => {
            (Credential, "`mandaitor doctor` finds out why the agent is refused.")
        }
        (Some(ToolNotEnabled), _) => (
            Other,
            "`mandaitor tools` lists the tools. If this one is among them, it was never enabled or \
             its sandbox has expired; an administrator's `mandaitor doctor` tells which.",
        ),
        (Some(IdempotencyConflict), _) => (
            Other,
            "This key was used for another request. If that was for the same record, send it unchanged. Otherwise give this one a key of its own.",
        ),
        (Some(NotAPerson), _) => {
            (Credential, "An API key cannot do this. Sign in with `mandaitor login`.")
        }
        (Some(NotTheApprover), _) => (
            Credential,
            "The mandate names someone else. Ask them, or compare `mandaitor whoami` with the \
             mandate.",
        ),
        (Some(MfaRequired), _) => {
            (Credential, "Sign in again with your second factor: `mandaitor login`.")
        }
        (Some(DigestMismatch | ApprovalSuperseded), _) => (
            NothingDecided,
            "Nothing was approved. Read the request as it now is, then decide again.",
        ),
        (Some(ApprovalExpired), _) => (
            NothingDecided,
            "This execution wrote nothing. If it is still wanted, the agent must ask again.",
        ),
        (Some(ApprovalInProgress | ResolutionInProgress), _) => (
            NothingDecided,
            "Wait a moment, then look at it again with `mandaitor executions show`.",
        ),
        (Some(ExecutionDenied), _) => (
            NothingDecided,
            "The record or the mandate has changed, so this execution wrote nothing. The agent \
             must ask again.",
        ),
        (Some(NotAwaitingApproval), _) => (
            NothingDecided,
            "It was decided or withdrawn already. `mandaitor executions show` tells what became \
             of it.",
        ),
        (Some(OutcomeContradicted | NotUnknown), _) => (
            NothingDecided,
            "Your outcome was not recorded. `mandaitor executions show` shows its state.",
        ),
        (_, 401) => (
            Credential,
            "Sign in again with `mandaitor login`, or check MANDAITOR_TOKEN and MANDAITOR_API_KEY.",
        ),
        (None, 403) => (
            Credential,
            "This answer has no error code of the API's, so it probably comes from a gateway, a \
             proxy or a firewall. Ask whoever runs that to let the call through.",
        ),
        (_, 403) => {
            (Credential, "Ask someone whose role allows it. `mandaitor whoami` shows who you are.")
        }
        (_, 408 | 429 | 500..) => return (Unreachable, None),
        _ => return (Other, None),
    };
    (exit, Some(hint))
}
