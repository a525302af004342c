//! Whether Hold is able to work.

use jiff::Timestamp;
use kube::Client;

use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::{Api, Selector};
use crate::jobs::hold::rights;
use crate::services::install;

/// `own_namespace` is holdfast's.
pub async fn problems(client: &Client, own_namespace: &str) -> Vec<String> {
    let found = match reviewed(client, own_namespace).await {
        Some(verdict) => verdict,
        None => reported(client, own_namespace).await,
    };
    found.into_iter().collect()
}

/// The API server's verdict on the replicas' account. `None` if there is no account, or the user may not ask.
async fn reviewed(client: &Client, own_namespace: &str) -> Option<Option<String>> {
    let replicas = install::replicas(client, own_namespace).await.unwrap_or_default();
    let in_use = replicas.first().and_then(|pod| pod["spec"]["serviceAccountName"].as_str());
    let account = in_use.unwrap_or("holdfast");
    Api::new(client, &Kind::SERVICE_ACCOUNT, Some(own_namespace)).get_metadata(account).await.ok()??;
    let problem = rights::problem_of_account(client, own_namespace, account).await.ok()?;
    // With no replica to show it, holdfast may run outside the cluster as someone else.
    (in_use.is_some() || problem.is_some()).then_some(problem)
}

/// What holdfast itself has said last, if it keeps saying it.
async fn reported(client: &Client, own_namespace: &str) -> Option<String> {
    let selector = Selector { fields: "source=holdfast,involvedObject.kind=Namespace", ..Selector::default() };
    let events = Api::new(client, &Kind::EVENT, Some(own_namespace)).list(selector).await.ok()?;
    let time = |event: &Value| event["lastTimestamp"].text().parse::<Timestamp>().ok();
    let of_rights = events.iter().filter(|event| [rights::MISSING, rights::RESTORED].contains(&event["reason"].text()));
    let last = of_rights.max_by_key(|event| time(event))?;
    let is_fresh = Timestamp::now().duration_since(time(last)?).unsigned_abs() < rights::REMINDER * 4;
    (last["reason"] == rights::MISSING && is_fresh).then(|| last["message"].text().into())
}
