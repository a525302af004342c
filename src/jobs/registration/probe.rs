//! Asks the API server whether it uses a configuration as it was stored. It learns of one only a moment later.
//!
//! The probe is a dry run that creates an empty Protection in holdfast's own namespace. The configuration's last webhook
//! selects just that, and has a serial number in its path, which grows with each write and comes back in the answer. So
//! an answer also shows that the API server reaches and trusts us.

use std::time::Duration;

use kube::Client;
use kube::api::PostParams;
use kube::core::Request;
use tokio::time::{Instant, sleep, timeout_at};

use super::callee::{Callee, rule};
use crate::admission::Response;
use crate::base::json::{Value, json};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::Api;
use crate::services::configurations::Configuration;

const ROUTE: &str = "/probe/protection/at/";
const LABEL: &str = "holdfast.dev/probe";
const ANSWER: &str = "the webhooks of the Protections are in use";

const PAUSE: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_secs(5);

pub fn answer(serial: i64) -> Response {
    Response::allow().with_warnings([format!("{ANSWER} at {serial}.")])
}

pub fn webhook(configuration: Configuration, serial: i64, callee: &Callee) -> Value {
    let webhook = json!({
        "name": "probe.holdfast.dev",
        "sideEffects": "None",
        "timeoutSeconds": 5,
        "rules": [rule(&["CREATE"], &["holdfast.dev"], &["protections"], "Namespaced")],
        "objectSelector": {"matchLabels": {LABEL: configuration.name}},
    });
    callee.failing_closed(webhook, &format!("{ROUTE}{serial}"))
}

/// 0 if it has none.
pub fn serial_of(stored: &Value) -> i64 {
    let Some(client) = stored["webhooks"].items().last().map(|probe| &probe["clientConfig"]) else { return 0 };
    let path = client["url"].as_str().unwrap_or(client["service"]["path"].text());
    path.split_once(ROUTE).and_then(|(_, serial)| serial.parse().ok()).unwrap_or_default()
}

/// Waits for `stored`, or a later version of it. The error says what was last in the way.
pub async fn until_in_use(client: &Client, own_namespace: &str, stored: &Value) -> Result<(), String> {
    let (deadline, mut problem) = (Instant::now() + PATIENCE, "the API server did not answer".to_owned());
    let mut pause = PAUSE;
    while let Ok(outcome) = timeout_at(deadline, serial_in_use(client, own_namespace, stored.name())).await {
        problem = match outcome {
            Ok(Some(serial)) if serial >= serial_of(stored) => return Ok(()),
            Ok(_) => "the API server does not use the new webhooks yet".into(),
            Err(problem) => problem,
        };
        sleep(pause).await;
        pause = (pause + PAUSE).min(10 * PAUSE);
    }
    Err(problem)
}

async fn serial_in_use(client: &Client, own_namespace: &str, name: &str) -> Result<Option<i64>, String> {
    let Kind { api_version, name: kind, plural, .. } = Kind::PROTECTION;
    let probe = json!({
        "apiVersion": api_version, "kind": kind,
        "metadata": {"generateName": "probe-", "labels": {LABEL: name}}, "spec": {"objects": []},
    });
    let request = Request::new(format!("{}/namespaces/{own_namespace}/{plural}", Api::root(&api_version)))
        .create(&PostParams { dry_run: true, field_manager: None }, probe.to_string().into_bytes())
        .map_err(|error| error.to_string())?;
    let response = client.send(request.map(Into::into)).await.map_err(|error| error.to_string())?;
    // The warning is there even if a policy of the cluster went on to refuse the object.
    let serial = response.headers().get_all("warning").iter().find_map(|warning| {
        let (_, rest) = warning.to_str().ok()?.split_once(ANSWER)?;
        rest.strip_prefix(" at ")?.split_once('.')?.0.parse().ok()
    });
    if serial.is_some() || response.status().is_success() {
        return Ok(serial);
    }
    let body = response.into_body().collect_bytes().await.unwrap_or_default();
    let status: Value = serde_json::from_slice(&body).unwrap_or_default();
    Err(format!("a dry run to try the webhooks failed: {}", status["message"].as_str().unwrap_or("no reason given")))
}
