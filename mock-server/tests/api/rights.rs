//! Tests which credentials may call each of the mock's routes, and that tenants and agents cannot
//! see each other's objects.

use mandaitor_mock_server::{NewPerson, Role};
use reqwest::Method;

use crate::support::*;

/// Who may call each route: an agent (`g`), an API key (`k`), a viewer, a member, an administrator.
const ROUTES: &str = "
    POST /executions g | GET /executions/x g | POST /mcp/authorize g | GET /tools gkvma | POST \
                      /executions/x/approval vma
    GET /tenants/T/executions vma | GET /tenants/T/executions/x vma | POST \
                      /tenants/T/executions/x/resolution a
    GET /tenants/T/tools vma | PUT /tenants/T/tools/x a | DELETE /tenants/T/tools/x a | POST \
                      /tenants/T/kill-switch a
    GET /tenants/T/connectors vma | POST /tenants/T/connectors a | POST \
                      /tenants/T/connectors/sandbox a | POST /tenants/T/connectors/x/reset a
    GET /agents kvma | GET /agents/x kvma | POST /agents kma | POST /agents/x/bind kma | POST \
                      /agents/x/keys kma
    POST /agents/x/suspend kma | POST /agents/x/reactivate kma
    GET /mandates kvma | GET /mandates/x kvma | POST /mandates kma | POST /mandates/x/approve ma | \
                      POST /mandates/x/suspend kma
    POST /mandates/x/reactivate kma | POST /mandates/x/revoke kma | GET /mandates/x/consents kvma \
                      | GET /mandates/x/events kvma
    GET /mandates/x/evidence-pack kvma | GET /events kvma | POST /verify ka
    POST /consents kma | GET /consents/pending kvma | GET /consents/x kvma | POST \
                      /consents/x/resolve vma
    GET /consent-policies vma | GET /consent-policies/x vma | POST /consent-policies a | PUT \
                      /consent-policies/x a | DELETE /consent-policies/x a";

#[tokio::test]
async fn every_route_has_its_rule_on_who_may_call() {
    let rig = Rig::new();
    let viewer =
        rig.add_person(NewPerson { role: Some(Role::Viewer), ..Default::default() }).unwrap();
    let tenant_callers = [
        ('k', rig.api_key()),
        ('v', rig.person(&viewer)),
        ('m', rig.approver()),
        ('a', rig.admin()),
    ];
    let routes =
        Vec::from_iter(ROUTES.split(['|', '\n']).map(str::trim).filter(|route| !route.is_empty()));
    for route in &routes {
        let [method, path, allowed] = route.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{route}")
        };
        let method = method.parse::<Method>().unwrap();
        let path = path.replace('T', &rig.fixture().tenant_id);
        let mut answers = vec![('g', rig.agent.raw(method.clone(), &path, None).await)];
        for (letter, client) in &tenant_callers {
            answers.push((*letter, client.raw(method.clone(), &path, None).await));
        }
        for (letter, answer) in answers {
            let refused = answer
                .as_ref()
                .err()
                .and_then(|error| error.api())
                .map(|api| api.status)
                .filter(|status| matches!(status, 401 | 403));
            assert_eq!(
                refused,
                (!allowed.contains(letter)).then_some(if allowed == "g" { 401 } else { 403 }),
                "{letter} on {route}"
            );
        }
        let (status, body) = send(rig.http(method, &format!("/v1{path}"))).await;
        assert_eq!(status, 401, "nobody on {route}");
        assert_eq!(
            body["error"].as_str(),
            Some(if allowed == "g" { "invalid_token" } else { "UNAUTHORIZED" }),
            "nobody on {route}"
        );
    }

    let (_, document) = send(rig.http(Method::GET, "/openapi.json")).await;
    let operations = document["paths"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|item| item.as_object().unwrap().values());
    assert_eq!(
        operations.filter(|operation| operation["security"].is_null()).count(),
        routes.len(),
        "the table has every guarded route"
    );
    assert_eq!(document["openapi"], "3.1.0");
}

#[tokio::test]
async fn another_tenants_or_agents_object_is_not_found() {
    let rig = Rig::new();
    let execution = rig.ask("10000124").await;
    let other = rig.server.new_tenant().unwrap();
    assert_eq!(
        refusal(other.agent().get_execution(&execution.execution_id).await),
        "404 EXECUTION_NOT_FOUND"
    );
    assert_eq!(
        refusal(other.approver().decide(&execution.execution_id, &as_shown(&execution)).await),
        "404 EXECUTION_NOT_FOUND"
    );
    assert_eq!(refusal(other.admin().mandate(rig.mandate_id()).await), "404 NOT_FOUND");
    let foreign_route = format!("/tenants/{}/executions", rig.fixture().tenant_id);
    assert_eq!(
        refusal(other.admin().raw(Method::GET, &foreign_route, None).await),
        "404 NOT_FOUND"
    );

    let key = mandaitor_sdk::AgentKey::generate().unwrap();
    let second = rig.admin().register_agent("Second", &key.public_jwk()).await.unwrap();
    let did = second.did.unwrap();
    assert_eq!(
        refusal(rig.admin().bind_agent(&second.agent_id, rig.mandate_id()).await),
        "400 BAD_REQUEST"
    );
    let own =
        rig.grant(mandaitor_sdk::model::NewMandate::release("cognito:a", &did, &["1000"])).await;
    rig.admin().bind_agent(&second.agent_id, &own).await.unwrap();
    let credentials = mandaitor_sdk::AgentCredentials::new(&did, &second.key_id.unwrap(), key);
    let second = mandaitor_sdk::AgentClient::builder(credentials)
        .connection(rig.connection())
        .build()
        .unwrap();
    assert_eq!(
        refusal(second.get_execution(&execution.execution_id).await),
        "404 EXECUTION_NOT_FOUND"
    );
}

#[tokio::test]
async fn a_forged_or_expired_credential_is_refused() {
    let rig = Rig::new();
    let expired = rig
        .add_person(NewPerson { token_ttl_seconds: Some(-1), ..Default::default() })
        .unwrap()
        .token;
    let fixture = rig.fixture();
    let signature = expired.rsplit('.').next().unwrap();
    let forged = format!("{}.{signature}", fixture.admin.token.rsplit_once('.').unwrap().0);
    for token in [&expired, &forged, &format!("{}:mk_wrong", fixture.tenant_id), &fixture.api_key] {
        assert_eq!(send(rig.http(Method::GET, "/v1/mandates").bearer_auth(token)).await.0, 401);
    }
}
