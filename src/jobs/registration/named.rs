//! The webhooks for the objects that Protections name.

use std::collections::{BTreeMap, BTreeSet};

use super::callee::{Callee, rule};
use super::limits::MAX_NAMESPACE_BYTES;
use super::patterns::{self, Patterns};
use super::stage::Stage;
use crate::base::json::{Value, json};
use crate::base::object;
use crate::services::protections::View;
use crate::services::reach::{NAME_LABEL, Reach};
use crate::settings::keys;

const NAMESPACES_IN_WEBHOOK: usize = 250;
/// CEL reads an expression of up to 100,000 characters.
pub const BYTES_IN_WEBHOOK: usize = 90_000;
const _: () = assert!(MAX_NAMESPACE_BYTES <= BYTES_IN_WEBHOOK);

const NOT_A_JANITOR: &str = "!(request.userInfo.username in ['system:serviceaccount:kube-system:namespace-controller', \
                             'system:serviceaccount:kube-system:generic-garbage-collector']) \
                             && !(request.operation == 'DELETE' && request.userInfo.username == 'system:kube-controller-manager')";
const NOT_A_NEW_CLAIM: &str =
    "(request.operation != 'CREATE' || request.resource.resource != 'persistentvolumeclaims')";

/// A namespace, and its patterns.
type Part<'a> = (&'a str, &'a Patterns);

/// `view` tells a replica which Protections the patterns were made from.
pub fn webhooks(
    stage: Stage,
    by_namespace: BTreeMap<&str, &Patterns>,
    callee: &Callee,
    token: &str,
    view: View,
) -> Vec<Value> {
    let groups = packed(by_namespace);
    let matching = groups.iter().enumerate().filter_map(|(index, parts)| matching(stage, index, parts, callee));
    matching
        .map(|webhook| match stage {
            Stage::Work => callee.in_secret(webhook, token, &view.after("/mutate/protect/assigned")),
            Stage::Reload => callee.in_secret(webhook, token, "/mutate/reload/inherited"),
            _ => callee.failing_closed(webhook, &view.after("/check/protect/assigned")),
        })
        .collect()
}

/// Many namespaces share a webhook, since each one repeats the `caBundle` and the conditions.
fn packed<'a>(parts: impl IntoIterator<Item = Part<'a>>) -> Vec<Vec<Part<'a>>> {
    let (mut webhooks, mut bytes) = (Vec::<Vec<Part>>::new(), 0);
    for part in parts {
        bytes += part.1.item.len();
        match webhooks.last_mut() {
            Some(last) if last.len() < NAMESPACES_IN_WEBHOOK && bytes <= BYTES_IN_WEBHOOK => last.push(part),
            _ => {
                webhooks.push(vec![part]);
                bytes = part.1.item.len();
            }
        }
    }
    webhooks
}

/// `None` if no rule can be written for any of `parts`.
fn matching(stage: Stage, index: usize, parts: &[Part], callee: &Callee) -> Option<Value> {
    let rules = Some(rules(stage, parts, &callee.reach)).filter(|rules| !rules.is_empty())?;
    let namespaces: Vec<&str> = parts.iter().map(|(namespace, _)| *namespace).collect();
    let mut terms = vec![json!({"key": NAME_LABEL, "operator": "In", "values": namespaces})];
    if stage == Stage::Reload {
        // In a Namespace that has opted in, Reload's own webhook makes this call.
        terms.push(json!({"key": keys::RELOAD, "operator": "NotIn", "values": ["enabled", "true"]}));
    }
    let is_named = patterns::condition(parts.iter().map(|(_, patterns)| patterns.item.as_str()));
    let mut webhook = json!({
        "name": format!("named-{index}.holdfast.dev"),
        "sideEffects": if matches!(stage, Stage::Work | Stage::Reload) { "NoneOnDryRun" } else { "None" },
        "timeoutSeconds": if stage == Stage::Reload { callee.short_seconds } else { callee.long_seconds },
        "rules": rules,
        "namespaceSelector": {"matchExpressions": terms},
        "matchConditions": [{"name": "named-by-a-protection", "expression": format!("{} &&\n{is_named}", is_candidate(stage))}],
    });
    if stage == Stage::Reload {
        // It must see what later webhooks change. Protect, called again, would see its own repair of managedFields.
        object::set(&mut webhook, &["reinvocationPolicy"], "IfNeeded".into());
    }
    Some(webhook)
}

/// Rules only spare the API server the conditions, which decide.
fn rules(stage: Stage, parts: &[Part], reach: &Reach) -> Vec<Value> {
    let rule = |groups: &[&str], resource: &str| rule(stage.operations(), groups, &[resource], "Namespaced");
    let mut all: BTreeSet<(&str, &str)> = parts
        .iter()
        .flat_map(|(_, patterns)| &patterns.resources)
        .map(|(group, resource)| (group.as_str(), *resource))
        .collect();
    if all.remove(&("*", "*")) && reach.includes_every_kind() {
        return vec![rule(&["*"], "*")];
    }
    let (custom, built_in): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, resource)| *resource == "*");
    let mut rules: Vec<Value> = built_in.iter().map(|(group, resource)| rule(&[group], resource)).collect();
    if !custom.is_empty() {
        rules.push(rule(&custom.iter().map(|(group, _)| *group).collect::<Vec<_>>(), "*"));
    }
    rules
}

/// CEL that leaves out what the shipped webhooks skip, and what they serve themselves. It is one expression, since the API
/// server pays for each, and `&&` stops early.
pub fn is_candidate(stage: Stage) -> String {
    let lacks_label = |objects: &str, label: &str| {
        format!("[{objects}].all(o, o == null || !o.?metadata.?labels[?'{label}'].hasValue())")
    };
    let is_ours = format!("{NOT_A_JANITOR} && {}", lacks_label("object, oldObject", keys::PROTECT));
    match stage {
        Stage::Reload => lacks_label("object", keys::RELOAD),
        Stage::Work | Stage::CheckCreate => format!("{is_ours} && {NOT_A_NEW_CLAIM}"),
        Stage::CheckUpdate => format!("object != oldObject && {is_ours}"),
        Stage::CheckDelete => is_ours,
    }
}
