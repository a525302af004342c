//! A Deferred's status, in kstatus conventions.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::json::Value;
use crate::base::object::{Object, time_text};
use crate::base::text::clipped;

/// A group, kind and name.
pub type Identity = (String, String, String);

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
pub enum State {
    Applied,
    #[default]
    Waiting,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
pub enum Reason {
    Applied,
    KindNotServed,
    RequirementMissing,
    DiscoveryFailed,
    /// The entry is no longer in the spec, and only keeps the uid for pruning.
    PrunePending,
    AccountMissing,
    Forbidden,
    Invalid,
    ApplyFailed,
    PruneFailed,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Reason {
    fn state(self) -> State {
        match self {
            Self::Applied => State::Applied,
            Self::KindNotServed
            | Self::RequirementMissing
            | Self::DiscoveryFailed
            | Self::PrunePending
            | Self::Unknown => State::Waiting,
            Self::AccountMissing | Self::Forbidden | Self::Invalid | Self::ApplyFailed | Self::PruneFailed => {
                State::Failed
            }
        }
    }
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
    pub reason: Reason,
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

    /// The version does not count: moving to a newer one must not prune the object.
    pub fn identity(&self) -> Identity {
        (self.group().into(), self.kind.clone(), self.name.clone())
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn with(self, reason: Reason, message: &str) -> Self {
        Self { state: reason.state(), reason, message: clipped(message, 1000).into_owned(), ..self }
    }
}

#[derive(Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    /// Such as `2/3`, for `kubectl get`.
    applied: String,
    pub resources: Vec<Resource>,
    conditions: Vec<Condition>,
}

#[derive(Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: Reason,
    message: String,
    observed_generation: i64,
    last_transition_time: String,
}

impl Status {
    pub fn of(deferred: &Value) -> Self {
        deferred["status"].to_typed().unwrap_or_default()
    }

    pub fn says_ready_at(&self, generation: i64) -> bool {
        self.ready().is_some_and(|ready| ready.status == "True" && ready.observed_generation == generation)
    }

    fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == "Ready")
    }

    /// The status that follows this one, after a pass over that generation of the spec.
    pub fn next(&self, generation: i64, resources: &[Resource], now: Timestamp) -> Self {
        let applied = resources.iter().filter(|resource| resource.state == State::Applied).count();
        let wanted = resources.iter().filter(|resource| resource.reason != Reason::PrunePending).count();
        let first_in = |state| resources.iter().find(|resource| resource.state == state);
        let (status, reason, message) = match first_in(State::Failed).or(first_in(State::Waiting)) {
            Some(Resource { kind, name, reason, message, .. }) => {
                ("False", *reason, format!("{}/{name}: {message}", kind.to_lowercase()))
            }
            None => ("True", Reason::Applied, "every resource is applied".into()),
        };
        let unchanged = self.ready().filter(|before| before.status == status);
        let ready = Condition {
            r#type: "Ready".into(),
            status: status.into(),
            reason,
            message,
            observed_generation: generation,
            last_transition_time: unchanged
                .map_or_else(|| time_text(now), |before| before.last_transition_time.clone()),
        };
        let applied = format!("{applied}/{wanted}");
        Self { observed_generation: generation, applied, resources: resources.to_vec(), conditions: vec![ready] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_opens_whole_and_is_not_rewritten() {
        let stored: Value = include_str!("../../../tests/fixtures/deferred-v1alpha1.json").parse().unwrap();
        assert!(crate::model::deferred::problems(&stored, "shop").is_empty());
        let status = Status::of(&stored);
        let next = status.next(stored.generation(), &status.resources, Timestamp::UNIX_EPOCH);
        assert_eq!((crate::base::json::json!(next), &next), (stored["status"].clone(), &status));
    }
}
