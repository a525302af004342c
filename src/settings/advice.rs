//! Protection that is asked for and cannot work. The webhook, `check` and `status` all say the same.

use serde_json::Value;

use crate::base::object::Object;
use crate::settings::protect::{Mode, OnDelete, Settings};

/// Why the webhooks are never called for this kind. Mirrors the exclusions in the webhook configurations.
pub fn why_unreachable(object: &Value) -> Option<&'static str> {
    match (object.group(), object.kind()) {
        ("admissionregistration.k8s.io", _) => {
            Some("the API server never calls webhooks for admission configuration, so the label has no effect")
        }
        ("", "Pod" | "Endpoints")
        | ("apps", "ReplicaSet" | "ControllerRevision")
        | ("discovery.k8s.io", "EndpointSlice") => {
            Some("this kind inherits labels and is never protected; label the object that owns it")
        }
        _ => None,
    }
}

pub fn advice(object: &Value, settings: &Settings) -> Vec<&'static str> {
    let mut advice = Vec::new();
    if settings.mode != Mode::Disabled && settings.fields.is_empty() && settings.on_delete != OnDelete::Deny {
        advice.push("nothing is protected: name the fields in the annotation holdfast.dev/fields");
    }
    if settings.mode != Mode::Disabled && settings.on_delete != OnDelete::Keep {
        if object.annotation("helm.sh/hook").is_some() {
            advice
                .push("Helm deletes and recreates a hook, which loses its values; set holdfast.dev/on-delete to keep");
        } else if object.annotation("argocd.argoproj.io/hook").is_some_and(|hook| hook != "Skip") {
            advice.push(
                "Argo CD deletes and recreates a hook, which loses its values; set holdfast.dev/on-delete to keep",
            );
        }
    }
    advice
}
