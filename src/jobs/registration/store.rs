//! Writes one of holdfast's own configurations, if it is still as it was read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::Client;

use super::callee::Callee;
use super::probe;
use crate::base::json::{Value, json};
use crate::base::object::Object;
use crate::base::text::fingerprint;
use crate::cluster::Error;
use crate::services::configurations::Configuration;
use crate::services::secret_path::Tokens;

/// Of the webhooks as they were wanted. It shows a change that `is_as_wanted` would take for someone else's addition.
const DIGEST: &str = "holdfast.dev/digest";

pub struct Wanted {
    pub configuration: Configuration,
    pub webhooks: Vec<Value>,
    annotations: BTreeMap<&'static str, String>,
}

pub enum Obstacle {
    /// Someone else wrote first.
    Raced,
    Failed(String),
}

impl Wanted {
    pub fn new(configuration: Configuration, webhooks: Vec<Value>) -> Self {
        let digest = fingerprint(&serde_json::to_string(&webhooks).unwrap_or_default());
        Self { configuration, webhooks, annotations: BTreeMap::from([(DIGEST, digest)]) }
    }

    pub fn noting(mut self, annotation: &'static str, text: String) -> Self {
        self.annotations.insert(annotation, text);
        self
    }

    pub fn is_in(&self, stored: &Value, callee: &Callee) -> bool {
        let Some((stored_probe, webhooks)) = stored["webhooks"].items().split_last() else { return false };
        // The probe may be the only webhook, and a new CA is not used until it is in every bundle.
        is_as_wanted(stored_probe, &probe::webhook(self.configuration, probe::serial_of(stored), callee))
            && stored["metadata"]["ownerReferences"].items().contains(&callee.owner)
            && self.annotations.iter().all(|(key, text)| stored.annotation(key) == Some(text))
            && webhooks.len() == self.webhooks.len()
            && webhooks.iter().zip(&self.webhooks).all(|(stored, wanted)| is_as_wanted(stored, wanted))
    }

    /// A merge patch. Unlike an apply, it leaves no stub of a webhook of which someone else owns a field.
    pub fn patch(&self, stored: &Value, callee: &Callee, now: Timestamp) -> Value {
        let serial = now.as_millisecond().max(probe::serial_of(stored).saturating_add(1));
        let probe = probe::webhook(self.configuration, serial, callee);
        let metadata = json!({
            "resourceVersion": stored.resource_version(), "ownerReferences": [callee.owner], "annotations": self.annotations,
        });
        json!({"metadata": metadata, "webhooks": self.webhooks.iter().chain([&probe]).collect::<Vec<_>>()})
    }

    /// Returns the configuration as it is afterwards.
    pub async fn store(
        &self,
        client: &Client,
        stored: &Value,
        callee: &Callee,
        tokens: &Tokens,
    ) -> Result<Value, Obstacle> {
        if self.is_in(stored, callee) {
            return Ok(stored.clone());
        }
        let (api, name) = (self.configuration.api(client), self.configuration.name);
        let obstacle = |error: Error| match error.code {
            404 | 409 => Obstacle::Raced,
            // The API server would quote the whole expression, with other namespaces' names in it.
            422 => Obstacle::Failed(format!("the API server finds {name} invalid")),
            _ => Obstacle::Failed(format!("cannot write {name}: {}", tokens.hidden_in(&error.message))),
        };
        let created;
        let stored = if stored.is_null() {
            // An apply may create just the names that RBAC lists. It cannot be conditional, so it brings no webhooks.
            created = api.apply(&empty(self.configuration, callee), "holdfast").await.map_err(obstacle)?;
            Some(&created).filter(|created| created["webhooks"].items().is_empty()).ok_or(Obstacle::Raced)?
        } else {
            stored
        };
        let written = api.merge(name, &self.patch(stored, callee, Timestamp::now())).await.map_err(obstacle)?;
        tracing::debug!(name, "updated a webhook configuration");
        Ok(written)
    }
}

fn empty(configuration: Configuration, callee: &Callee) -> Value {
    let kind = configuration.kind();
    json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {
        "name": configuration.name,
        "labels": {"app.kubernetes.io/name": "holdfast"},
        "annotations": {"admissions.enforcer/disabled": "true"},
        "ownerReferences": [callee.owner],
    }})
}

/// Some clouds add terms to every `namespaceSelector`, and the API server adds defaults. Undoing that has no end.
fn is_as_wanted(stored: &Value, wanted: &Value) -> bool {
    wanted.entries().all(|(key, value)| match key {
        "namespaceSelector" => {
            value["matchExpressions"].items().iter().all(|term| stored[key]["matchExpressions"].items().contains(term))
        }
        // An empty list is not stored.
        "matchConditions" => stored[key].items() == value.items(),
        _ => stored[key] == *value,
    })
}
