//! The step from the public routes to the secret path, at an install or an upgrade.
//!
//! 1. While a replica of an earlier release runs, nothing is registered: it would not know the path.
//! 2. holdfast's own configurations are stored. Until the API server surely uses them, both routes judge a write.
//! 3. `finish` says so. The public routes only check from then on.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::Client;

use crate::base::json::{Value, json};
use crate::base::object::Object;
use crate::cluster::Error;
use crate::model::needs::has_ended;
use crate::services::configurations::Configuration;
use crate::services::secret_path::IN_FORCE;

/// Whether holdfast's `pods` come from more than one template. If they do not, all are like this one.
pub fn is_rolling(pods: &[Value], now: Timestamp) -> bool {
    // A Pod on a lost node is never reported as gone. Its deletion time is the end of its grace period.
    let is_overdue =
        |pod: &Value| pod["metadata"]["deletionTimestamp"].text().parse().is_ok_and(|end: Timestamp| end < now);
    let serving = pods.iter().filter(|pod| !has_ended(pod) && !is_overdue(pod));
    let templates: BTreeSet<_> = serving.map(|pod| pod.label("pod-template-hash")).collect();
    templates.len() > 1
}

/// Returns the configuration that now says so.
pub async fn finish(client: &Client) -> Result<Value, Error> {
    let labelled = Configuration::LABELLED;
    let stored =
        labelled.api(client).merge(labelled.name, &json!({"metadata": {"annotations": {IN_FORCE: "true"}}})).await?;
    tracing::info!("the secret path is in force; the public routes only check");
    Ok(stored)
}

/// Removes the webhooks that an earlier release wrote for the Protections.
pub async fn empty_retired(client: &Client) -> Result<(), Error> {
    for retired in Configuration::RETIRED {
        if !retired.get(client).await?["webhooks"].items().is_empty() {
            retired.api(client).merge(retired.name, &json!({"webhooks": null})).await?;
        }
    }
    Ok(())
}
