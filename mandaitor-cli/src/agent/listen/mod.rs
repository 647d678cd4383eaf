//! `listen`: the worker that sends what is enqueued, and posts each outcome to a webhook.

mod event;
mod webhook;

use std::pin::pin;
use std::time::Duration;

use clap::Args;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mandaitor_sdk::{AgentClient, Delivery};

use self::event::WebhookEvent;
use self::webhook::WebhookReceiver;
use super::enqueue::refuse_a_journal_in_memory;
use super::rotation::follow_key_rotations;
use crate::args::{GlobalFlags, example};
use crate::config::{Context, TrustFlags};
use crate::failure::{Exit, Failure, Result, error_with_root_cause};
use crate::mock::agent_on_tenant_clock;
use crate::signals::stop_signal;
use crate::ui::{self, Output};
use crate::values;

const MAX_CONCURRENT_POSTS: usize = 32;

/// Send the enqueued requests, and post each outcome to a webhook
///
/// Each delivery is signed with MANDAITOR_WEBHOOK_SECRET, as Standard Webhooks describes, and is
/// posted again until the receiver answers with a 2xx status. It also delivers the outcomes of
/// requests that other commands have left awaiting an approval or UNKNOWN.
#[derive(Args)]
#[command(after_help = example("listen --forward-to http://127.0.0.1:3000/mandaitor"))]
pub struct ListenCommand {
    /// Post each delivery to this address. Plain HTTP is for loopback, or needs --allow-http
    #[arg(long, value_name = "URL")]
    forward_to: String,
    /// End once nothing is in flight, or left to send or deliver right now
    #[arg(long)]
    until_idle: bool,
    /// Read one of the waiting executions this often. Unless set: 4s at first, slowing to 20s
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    read_interval: Option<Duration>,
    #[command(flatten)]
    trust: TrustFlags,
}

impl ListenCommand {
    pub async fn run(self, global: &GlobalFlags, context: Context) -> Result<Exit> {
        let out = context.out;
        let context = context.with_trust_flags(self.trust);
        let receiver = WebhookReceiver::new(&self.forward_to, &context)?;
        refuse_a_journal_in_memory()?;
        let (agent, clock) = agent_on_tenant_clock(&context).await?;
        follow_key_rotations(&agent, global);
        let mut deliveries = agent.deliveries();
        if let Some(interval) = self.read_interval {
            deliveries = deliveries.read_interval(interval);
        }
        if self.until_idle {
            deliveries = deliveries.until_idle();
        }
        match agent.journal().check().await {
            // A service keeps running through an outage of its database, even at its start.
            Err(error) if error.is_transient() && !self.until_idle => {}
            checked => checked?,
        }

        let mut stopped = pin!(stop_signal()?);
        let mut following_clock = pin!(clock.refresh_forever());
        ui::note(&format!("Posting deliveries to {}.", receiver.origin()));
        if self.until_idle {
            ui::note(
                "It ends once nothing is in flight, which includes what another worker has taken on.",
            );
        }
        let mut posts = FuturesUnordered::new();
        loop {
            tokio::select! {
                delivery = deliveries.next(), if posts.len() < MAX_CONCURRENT_POSTS => match delivery {
                    Some(delivery) => posts.push(forward(delivery, &receiver, out)),
                    None => break,
                },
                Some(()) = posts.next() => {}
                () = &mut stopped => break,
                never = &mut following_clock => match never {},
            }
        }
        tokio::join!(deliveries.stop(), posts.count());
        // A failed post is recorded in the background. This call reads the journal, which first
        // waits for those writes, so they finish before the process exits.
        warn_of_remaining_work(&agent).await;
        Ok(Exit::Done)
    }
}

/// Posts a delivery and acknowledges it. After a failure the delivery is dropped unacknowledged, so
/// the SDK hands it out again after a pause.
async fn forward(delivery: Delivery, receiver: &WebhookReceiver, out: Output) {
    let report = delivery.outcome().map(|outcome| outcome.clone().into_report());
    let event = WebhookEvent::new(
        &delivery,
        report.as_ref().map_err(|error| Failure::from((*error).clone())),
    );
    let mut line = format!("{}  {}  {}", delivery.id(), event.kind, delivery.request().key());
    if let Err(error) = delivery.outcome() {
        line = format!("{line}  {}", error.name());
    }
    let body = match serde_json::to_vec(&event) {
        Ok(body) => body,
        Err(error) => {
            ui::warn(&format!("{line} cannot be written as JSON: {error}"));
            return;
        }
    };
    if let Err(why) = receiver.post(delivery.id(), body).await {
        ui::warn(&format!("{line} will be posted again, because {why}"));
        return;
    }
    if out.is_json() {
        out.json(&event);
    } else {
        out.line(&line);
    }
    if let Err(error) = delivery.ack().await {
        ui::warn(&format!(
            "{line} will be posted again, because {}",
            error_with_root_cause(&error)
        ));
    }
}

async fn warn_of_remaining_work(agent: &AgentClient) {
    let Ok(entries) = agent.open_entries().await else { return };
    let queued = entries.readable.iter().filter(|entry| entry.is_queued).count();
    let undelivered: usize = entries.readable.iter().map(|entry| entry.undelivered).sum();
    if queued + undelivered > 0 {
        ui::warn(&format!(
            "the journal still has {queued} to be accepted and {undelivered} to be delivered, which \
             `mandaitor status` lists"
        ));
    }
}
