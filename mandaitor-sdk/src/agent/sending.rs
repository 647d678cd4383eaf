//! Sends a request under the journal's control.
//!
//! Immediately before each send, the journal records the send as in doubt and issues a
//! [`SendPermit`]. The result is recorded afterwards. If the process dies in between, or the future
//! is dropped, the journal still knows that the API may have the request.

use std::time::Instant;

use reqwest::Method;

use super::client::parse_requested;
use super::session::SessionToken;
use super::{AgentClient, Requested};
use crate::journal::{AttemptEvent, Caller, IntentView, JournalStep, SendPermit};
use crate::model::{ErrorCode, Execution, request_body};
use crate::transport::{Call, Deadline, FailedAttempt, Sender, Transport};
use crate::wait::ExecutionSource;
use crate::{ErrorKind, Origin, Result};

/// Sends one call's request, and remembers what the responses to its sends have shown.
pub(super) struct RequestSender<'a> {
    agent: &'a AgentClient,
    pub view: &'a mut IntentView,
    pub caller: &'a mut Caller,
    began: Instant,
    /// True if the API may have accepted a send of this call, as opposed to one of an earlier call.
    is_own_send_in_doubt: bool,
    /// The execution in the latest successful response, and whether it was new or existed already.
    pub accepted: Option<(Execution, Origin)>,
}

impl<'a> RequestSender<'a> {
    pub fn new(agent: &'a AgentClient, view: &'a mut IntentView, caller: &'a mut Caller) -> Self {
        let began = agent.clock().instant();
        Self { agent, view, caller, began, is_own_send_in_doubt: false, accepted: None }
    }

    /// Sends the request, with retries, until the API accepts it or the journal's rules choose
    /// another step. Returns the next step.
    pub async fn send(&mut self, deadline: &Deadline) -> Result<JournalStep> {
        let agent = self.agent;
        if !agent.0.session.has_tried_to_open() {
            // Fail before opening a session if the journal could not record the request anyway.
            agent.journal().check().await?;
        }
        agent.0.transport.send(&agent.request_call(deadline)?, self).await
    }

    /// Fetches the service's time before resending a request that an earlier call left in doubt.
    ///
    /// A resend is safe only while the API still remembers the idempotency key. This machine may
    /// have slept or had its clock set since the first send, so the rules also judge the key's age
    /// by the service's clock.
    async fn refresh_service_time(
        &self,
        call: &Call,
        token: &SessionToken,
    ) -> Result<(), FailedAttempt> {
        let transport = &self.agent.0.transport;
        let attempt = self.view.intent().attempt(self.caller.key());
        let is_resend = attempt.is_some_and(|attempt| attempt.is_in_doubt());
        if !is_resend || self.is_own_send_in_doubt || transport.has_date_since(self.began) {
            return Ok(());
        }
        let probe = transport.call(Method::GET, &["tools"])?;
        let probe = Call { deadline: call.deadline.clone(), ..probe };
        // Even a refusal has a `Date` header, so the probe fails only if there is no response.
        match self.agent.0.session.exchange(transport, &probe, token).await {
            Err(failed) if matches!(failed.error.kind(), ErrorKind::NoAnswer { .. }) => Err(failed),
            _ => Ok(()),
        }
    }

    /// Posts the request. This is the only place that sends a journaled request.
    async fn post(
        &self,
        permit: &SendPermit,
        call: &Call,
        token: &SessionToken,
    ) -> Result<Requested, FailedAttempt> {
        let call = call.clone().json(&request_body(permit.request()))?;
        let response = self.agent.0.session.exchange(&self.agent.0.transport, &call, token).await?;
        Ok(parse_requested(&response)?)
    }

    async fn record_response(&mut self, permit: &SendPermit, accepted: Requested) -> JournalStep {
        let origin = if accepted.replayed {
            match self.caller.origin() {
                // No send of this call can have made the execution, so the key was already known.
                Origin::New if !self.is_own_send_in_doubt => Origin::KnownKey,
                origin => origin,
            }
        } else {
            Origin::New
        };
        let step = self.record(AttemptEvent::Answered(permit, &accepted.execution)).await;
        self.accepted = Some((accepted.execution, origin));
        step
    }

    /// Records a failed send. It stays in doubt unless the error shows whether the API accepted it.
    async fn record_failure(
        &mut self,
        permit: &SendPermit,
        failed: FailedAttempt,
    ) -> Result<JournalStep, FailedAttempt> {
        let error = failed.error.with_request(permit.request());
        if error.code() == Some(&ErrorCode::IdempotencyConflict) {
            // A conflict usually means that the API accepted an earlier version of the request
            // under this key. The rules then look for that version's execution.
            return match self.record(AttemptEvent::Conflict(permit)).await {
                JournalStep::ReturnConflict => Err(error.into()),
                step => Ok(step),
            };
        }
        match error.execution() {
            // The response named the execution, and only its result could not be read.
            Some(execution) if error.api().is_none() => {
                self.record(AttemptEvent::Answered(permit, execution)).await;
            }
            _ if error.may_have_been_taken() => self.is_own_send_in_doubt = true,
            _ => {
                self.record(AttemptEvent::NotAccepted(permit)).await;
            }
        }
        Err(FailedAttempt { error, ..failed })
    }

    /// Reports an event to the journal's rules, and returns the next step.
    pub async fn record(&mut self, event: AttemptEvent<'_>) -> JournalStep {
        self.view.record_event(self.caller, event, self.agent.now()).await
    }
}

impl Sender for &mut RequestSender<'_> {
    type Output = JournalStep;

    async fn attempt(
        &mut self,
        transport: &Transport,
        call: &Call,
    ) -> Result<JournalStep, FailedAttempt> {
        let token = self.agent.0.session.token(transport, &call.deadline).await?;
        self.refresh_service_time(call, &token).await?;
        let permit = match self.view.ask_to_send(self.caller, self.agent.now()).await? {
            JournalStep::Send(permit) => permit,
            other_step => return Ok(other_step),
        };
        match self.post(&permit, call, &token).await {
            Ok(accepted) => Ok(self.record_response(&permit, accepted).await),
            Err(failed) => self.record_failure(&permit, failed).await,
        }
    }
}
