//! Finds the install: its namespace and its replicas.

use kube::Client;

use super::configurations::Configuration;
use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::{Api, Error, Selector};

pub const DEFAULT_NAMESPACE: &str = "holdfast-system";

/// The one that Protect is configured to skip, which holds for a trial too.
pub fn namespace(protect_configuration: &Value) -> String {
    let webhook = &protect_configuration["webhooks"][0];
    let skipped = &webhook["namespaceSelector"]["matchExpressions"][0]["values"][0];
    webhook["clientConfig"]["service"]["namespace"].as_str().or(skipped.as_str()).unwrap_or(DEFAULT_NAMESPACE).into()
}

/// For a caller who needs nothing else of the configurations. One who may not read them gets the default.
pub async fn find_namespace(client: &Client) -> String {
    namespace(&Configuration::PROTECT.get(client).await.unwrap_or_default())
}

pub async fn replicas(client: &Client, namespace: &str) -> Result<Vec<Value>, Error> {
    let mut pods = Api::new(client, &Kind::POD, Some(namespace))
        .list(Selector { labels: "app.kubernetes.io/name=holdfast", ..Selector::default() })
        .await?;
    pods.retain(|pod| pod["spec"]["containers"].items().iter().any(|container| container["name"] == "holdfast"));
    Ok(pods)
}
