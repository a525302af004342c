//! What is known about an object that a need names. Never a value.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::State;
use crate::base::object::{Object, is_empty};
use crate::settings::requirement::Requirement;

#[derive(Clone, Debug, PartialEq)]
pub enum Facts {
    Unknown,
    Absent,
    /// Its keys have not been read. Also a Job that is complete, and a Service that can be reached.
    Exists,
    /// Each key, and whether it holds a value. For a CRD, each version that is served.
    Parts(Arc<BTreeMap<String, bool>>),
    /// A Job that has not ended.
    Unfinished,
    /// A Job that has given up.
    Failed,
    /// A Service without a ready endpoint, and its selector.
    Unreachable(Arc<Value>),
}

impl Facts {
    /// Of a Secret or ConfigMap, stored or in a manifest.
    pub fn of_data(object: &Value) -> Self {
        let entries = ["data", "binaryData", "stringData"].into_iter().flat_map(|map| object[map].entries());
        Self::Parts(Arc::new(entries.map(|(key, value)| (key.clone(), !is_empty(Some(value)))).collect()))
    }

    /// A CRD counts once it is Established, and until its deletion starts.
    pub fn of_crd(crd: &Value) -> Self {
        if crd.reports("Established") && !crd.is_being_deleted() { Self::of_crd_manifest(crd) } else { Self::Absent }
    }

    pub fn of_crd_manifest(crd: &Value) -> Self {
        let served = crd["spec"]["versions"].items().iter().filter(|version| version["served"] == true);
        Self::Parts(Arc::new(served.map(|version| (version["name"].text().to_owned(), true)).collect()))
    }

    pub fn of_job(job: &Value) -> Self {
        if job.reports("Complete") {
            Self::Exists
        } else if job.reports("Failed") {
            Self::Failed
        } else {
            Self::Unfinished
        }
    }

    /// Before its endpoints are looked at. An ExternalName never has any, so there is nothing to wait for.
    pub fn of_service(service: &Value) -> Self {
        if service["spec"]["type"] == "ExternalName" {
            return Self::Exists;
        }
        Self::Unreachable(Arc::new(service["spec"]["selector"].clone()))
    }

    /// Whether this is a Service that waits for that very Pod.
    pub fn selects(&self, pod: &Value) -> bool {
        let Self::Unreachable(selector) = self else { return false };
        selector.entries().next().is_some() && selector.entries().all(|(key, value)| pod.label(key) == value.as_str())
    }

    pub fn meet(&self, requirement: &Requirement) -> State {
        let met = match (self, &requirement.part) {
            (Self::Absent | Self::Unfinished | Self::Failed | Self::Unreachable(_), _) => false,
            (Self::Exists | Self::Parts(_), None) if !requirement.non_empty => true,
            (Self::Unknown | Self::Exists, _) => return State::Unknown,
            (Self::Parts(parts), None) => parts.values().any(|has_value| *has_value),
            (Self::Parts(parts), Some(part)) => {
                parts.get(part).is_some_and(|has_value| *has_value || !requirement.non_empty)
            }
        };
        if met { State::Met } else { State::Missing }
    }
}

/// Of an EndpointSlice. An endpoint that does not say counts as ready, as it does for kube-proxy.
pub fn has_ready_endpoint(slice: &Value) -> bool {
    slice["endpoints"].items().iter().any(|endpoint| endpoint["conditions"]["ready"] != false)
}
