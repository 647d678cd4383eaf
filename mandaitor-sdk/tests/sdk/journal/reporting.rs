//! An outcome closes its entry when a caller is given it, and not before.

use std::sync::atomic::AtomicBool;

use futures_util::FutureExt;

use super::*;

#[tokio::test]
async fn a_stream_that_is_dropped_leaves_open_what_it_has_not_handed_over() {
    for is_following in [false, true] {
        let rig = Rig::start().await;
        let agent = rig.agent();
        let requests = stocked(&rig.mock, 19);
        let mut outcomes = agent.execute_all(requests.clone(), &Wait::default());
        if is_following {
            for request in &requests {
                let _ = agent.submit(request).await.unwrap();
            }
            outcomes = agent.follow_open(&Wait::default()).await.unwrap();
        }
        let _ = outcomes.next().await.unwrap().1.unwrap();
        rig.gateway.settle().await;
        drop(outcomes);
        assert_eq!(agent.open_entries().await.unwrap().readable.len(), 18);
    }
}

#[tokio::test]
async fn a_failure_that_a_stream_has_handed_over_can_be_asked_for_again_at_once() {
    let rig = Rig::start().await;
    let agent = rig.agent();
    let mut outcomes = agent.execute_all([release(FAILS)], &Wait::default());
    assert!(matches!(outcomes.next().await.unwrap().1, Ok(Outcome::Failed(_))));
    assert_eq!(agent.execute(&release(FAILS)).await.unwrap().origin(), Origin::New);
}

#[tokio::test]
async fn a_call_that_is_dropped_while_its_outcome_is_recorded_leaves_it_open() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent_builder().journal(Journal::memory()).build().unwrap();
    let request = release(ABOVE_THE_LIMIT);
    let has_its_denial = Arc::new(AtomicBool::new(false));
    let noted = has_its_denial.clone();
    let wait = Wait::default().on_read(move |_| noted.store(true, Ordering::Relaxed));
    let mut call = Box::pin(agent.execute_with(&request, &wait));
    // A denial has no receipt to fetch, so the poll that reads it also starts to record it.
    while !has_its_denial.load(Ordering::Relaxed) {
        tokio::task::yield_now().await;
        assert!(call.as_mut().now_or_never().is_none());
    }
    tokio::task::yield_now().await;
    drop(call);
    assert_eq!(agent.open_entries().await.unwrap().readable.len(), 1);
}
