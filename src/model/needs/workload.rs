//! Where each kind of workload keeps its Pods' spec and settings, and how far a Pod has come.

use serde_json::Value;

use crate::base::object::Object;
use crate::settings::keys;

/// The path of the Pod template: empty for a Pod, and `None` for what makes no Pods.
pub fn template_path(object: &Value) -> Option<&'static [&'static str]> {
    match (object.group(), object.kind()) {
        ("", "Pod") => Some(&[]),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some(&["spec", "template"]),
        ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template"]),
        _ => None,
    }
}

/// The paths of the parts that may carry settings, narrowest first.
pub fn layers(object: &Value) -> &'static [&'static [&'static str]] {
    match template_path(object).map_or(0, <[_]>::len) {
        0 => &[&[]],
        2 => &[&["spec", "template"], &[]],
        _ => &[&["spec", "jobTemplate", "spec", "template"], &["spec", "jobTemplate"], &[]],
    }
}

pub fn gate_position(pod: &Value) -> Option<usize> {
    pod["spec"]["schedulingGates"].items().iter().position(|gate| gate["name"] == keys::GATE)
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
}
