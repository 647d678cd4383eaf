//! The later changes in docs/administrators.md, from one administrator's profile.

use std::time::Duration;

use mandaitor_mock_server::NewPerson;

use crate::support::*;

const DAY: Duration = Duration::from_secs(86_400);

#[test]
fn an_administrator_goes_through_the_second_month() {
    let world = World::new();
    let tenant = world.empty_tenant().unwrap();
    let admin = User::at(tenant.fixture()).with("TOKEN", &tenant.fixture().admin.token);
    let release = |number: &str| admin.run(&format!("{RELEASE}{number}")).code;
    let replace = |id: &str, terms: &str| {
        text(&admin.json(&format!("mandates replace {id} {terms} --yes"), 0)["mandate_id"])
    };
    let set_up = admin.json(SETUP, 0);
    let (agent, mandate) = (text(&set_up["agent_id"]), text(&set_up["mandate_id"]));

    // The sandbox has expired.
    tenant.advance(31 * DAY).unwrap();
    admin.run("setup").exits(0);
    assert_eq!(release("10000125"), 6);
    assert_eq!(release("10000126"), 6);

    // A higher limit, and one more plant.
    let mandate = replace(&replace(&mandate, "--max-amount 250000"), "--plant 1000,2000");
    assert_eq!(release("10000125"), 8);
    assert_eq!(release("10000126"), 0);

    // Another approver.
    let successor = tenant.add_person(NewPerson::default()).unwrap();
    replace(&mandate, &format!("--approver {}", successor.subject_id));
    let waiting = admin.json(&format!("{RELEASE}10000124"), 8);
    let approve = format!(
        "approve {} --digest {}",
        text(&waiting["execution_id"]),
        text(&waiting["approval"]["digest"])
    );
    admin.with("TOKEN", &successor.token).run(&approve).exits(0);

    // A new key, which the profile follows.
    admin.run(&format!("agents rotate-key {agent} --key-file february.pem --yes")).exits(0);
    assert_eq!(release("10000123"), 0);

    // That key leaks.
    let registered = admin.json(&format!("agents show {agent}"), 0);
    let thief = User::at(tenant.fixture())
        .with("AGENT_DID", &text(&registered["did"]))
        .with("AGENT_KEY_ID", &text(&registered["key_id"]))
        .with("AGENT_KEY_FILE", admin.path("february.pem").to_str().unwrap());
    admin.run("kill-switch --reason 'key leaked' --yes").exits(0);
    thief.run(&format!("{RELEASE}10000127")).exits(6);
    admin.run(&format!("{SETUP} --new-key")).exits(0);
    thief.run(&format!("{RELEASE}10000127")).exits(4);
    assert_eq!(release("10000127"), 0);
    admin.run("doctor").exits(0);
}
