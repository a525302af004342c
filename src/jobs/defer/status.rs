//! A Deferred's status, in kstatus conventions.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::object::{Object, time_text};
use crate::base::text::clipped;

/// The reason of an entry that is no longer in the spec, and only keeps the uid for pruning.
pub const PRUNE_PENDING: &str = "PrunePending";

/// A group, kind and name.
pub type Identity = (String, String, String);

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
pub enum State {
    Applied,
    #[default]
    Waiting,
    Failed,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Of the object last applied. Pruning deletes that object and no other.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    pub state: State,
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Resource {
    pub fn of(manifest: &Value) -> Self {
        Self {
            api_version: manifest.api_version().into(),
            kind: manifest.kind().into(),
            name: manifest.name().into(),
            ..Self::default()
        }
    }

    pub fn recorded_in(deferred: &Value) -> Vec<Self> {
        deferred["status"]["resources"].items().iter().filter_map(|entry| Self::deserialize(entry).ok()).collect()
    }

    /// The version does not count: moving to a newer one must not prune the object.
    pub fn is_same_object(&self, other: &Self) -> bool {
        (self.group(), &self.kind, &self.name) == (other.group(), &other.kind, &other.name)
    }

    pub fn identity(&self) -> Identity {
        (self.group().into(), self.kind.clone(), self.name.clone())
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn with(self, state: State, reason: &str, message: &str) -> Self {
        Self { state, reason: reason.into(), message: clipped(message, 1000).into_owned(), ..self }
    }
}

pub fn status(deferred: &Value, resources: &[Resource], now: Timestamp) -> Value {
    let applied = resources.iter().filter(|resource| resource.state == State::Applied).count();
    let wanted = resources.iter().filter(|resource| resource.reason != PRUNE_PENDING).count();
    let worst = [State::Failed, State::Waiting]
        .iter()
        .find_map(|state| resources.iter().find(|resource| resource.state == *state));
    let (ready, reason, message) = match worst {
        Some(resource) => (
            "False",
            resource.reason.as_str(),
            format!("{}/{}: {}", resource.kind.to_lowercase(), resource.name, resource.message),
        ),
        None => ("True", "Applied", "every resource is applied".into()),
    };
    let unchanged_since = deferred
        .condition("Ready")
        .filter(|before| before["status"] == ready)
        .map(|before| before["lastTransitionTime"].clone());
    let generation = &deferred["metadata"]["generation"];
    json!({
        "observedGeneration": generation,
        "applied": format!("{applied}/{wanted}"),
        "resources": resources,
        "conditions": [{
            "type": "Ready", "status": ready, "reason": reason, "message": message, "observedGeneration": generation,
            "lastTransitionTime": unchanged_since.unwrap_or_else(|| time_text(now).into()),
        }],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens_whole_and_is_not_rewritten() {
        let stored: Value = include_str!("../../../tests/fixtures/deferred-v1alpha1.json").parse().unwrap();
        assert!(crate::model::deferred::problems(&stored, "shop").is_empty());
        assert_eq!(status(&stored, &Resource::recorded_in(&stored), Timestamp::UNIX_EPOCH), stored["status"]);
    }
}
