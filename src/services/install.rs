//! Finds the install: its webhook configurations, its namespace and its replicas.

use kube::Client;
use serde_json::Value;

use super::configurations::Configuration;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::{Api, Error, Selector};

pub const DEFAULT_NAMESPACE: &str = "holdfast-system";

/// In the order of `Configuration::all`, with null for one that is not registered.
pub async fn configurations(client: &Client) -> Result<Vec<Value>, Error> {
    futures::future::try_join_all(Configuration::all().map(|one| one.get(client))).await
}

/// The one that Protect is configured to skip, which holds for a trial too.
pub fn namespace(configurations: &[Value]) -> String {
    let Some(webhook) = configurations.first().map(|protect| &protect["webhooks"][0]) else {
        return DEFAULT_NAMESPACE.into();
    };
    let skipped = &webhook["namespaceSelector"]["matchExpressions"][0]["values"][0];
    webhook["clientConfig"]["service"]["namespace"].as_str().or(skipped.as_str()).unwrap_or(DEFAULT_NAMESPACE).into()
}

/// For a caller who needs nothing else of the configurations. One who may not read them gets the default.
pub async fn find_namespace(client: &Client) -> String {
    namespace(&configurations(client).await.unwrap_or_default())
}

pub async fn replicas(client: &Client, namespace: &str) -> Result<Vec<Value>, Error> {
    let mut pods = Api::new(client, &Kind::POD, Some(namespace))
        .list(Selector { labels: "app.kubernetes.io/name=holdfast", ..Selector::default() })
        .await?;
    pods.retain(|pod| pod["spec"]["containers"].items().iter().any(|container| container["name"] == "holdfast"));
    Ok(pods)
}
