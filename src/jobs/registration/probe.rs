//! Asks the API server whether it uses a list of webhooks. It learns of a stored one only a moment later.
//!
//! The probe is a dry run that creates an empty Protection in holdfast's own namespace. Its label is the fingerprint of
//! the list, whose last webhook selects just that. So an answer also shows that the API server reaches and trusts us.

use std::time::Duration;

use kube::Client;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use crate::admission::Response;
use crate::base::kind::Kind;
use crate::cluster::Api;

pub const ROUTE: &str = "/probe/protection";
pub const LABEL: &str = "holdfast.dev/probe";
const ANSWER: &str = "the webhooks of the Protections are in use";

const PAUSE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(5);

pub fn answer() -> Response {
    Response::allow().with_warnings([ANSWER.to_owned()])
}

/// The error says what was last in the way.
pub async fn until_in_use(client: &Client, own_namespace: &str, fingerprint: &str) -> Result<(), String> {
    let (deadline, mut problem) = (Instant::now() + PATIENCE, "the API server did not answer".to_owned());
    while let Ok(outcome) = timeout_at(deadline, send(client, own_namespace, fingerprint)).await {
        match outcome {
            Ok(()) => return Ok(()),
            Err(latest) => problem = latest,
        }
        sleep(PAUSE).await;
    }
    Err(problem)
}

async fn send(client: &Client, own_namespace: &str, fingerprint: &str) -> Result<(), String> {
    let Kind { api_version, name: kind, plural, .. } = Kind::PROTECTION;
    let probe = json!({
        "apiVersion": api_version, "kind": kind,
        "metadata": {"generateName": "probe-", "labels": {LABEL: fingerprint}}, "spec": {"objects": []},
    });
    let request = Request::new(format!("{}/namespaces/{own_namespace}/{plural}", Api::root(&api_version)))
        .create(&PostParams { dry_run: true, field_manager: None }, probe.to_string().into_bytes())
        .map_err(|error| error.to_string())?;
    let response = client.send(request.map(Into::into)).await.map_err(|error| error.to_string())?;
    // The warning is there even if a policy of the cluster went on to refuse the object.
    let warnings = response.headers().get_all("warning");
    if warnings.iter().any(|warning| warning.to_str().is_ok_and(|text| text.contains(ANSWER))) {
        return Ok(());
    }
    if response.status().is_success() {
        return Err("the API server does not use the new webhooks yet".into());
    }
    let body = response.into_body().collect_bytes().await.unwrap_or_default();
    let status: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    Err(format!("a dry run to try the webhooks failed: {}", status["message"].as_str().unwrap_or("no reason given")))
}
