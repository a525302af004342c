//! The webhooks of one stage's configuration. Every default is spelt out, so that they read back as they were written.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::limits::{MAX_NAMESPACE_BYTES, Section};
use super::patterns::{self, Patterns};
use super::probe;
use super::stage::{Failure, Stage};
use crate::base::object::{self, Object};
use crate::base::text::fingerprint;
use crate::services::reach::{NAME_LABEL, Reach};
use crate::settings::keys;

const NAMESPACES_IN_WEBHOOK: usize = 250;
/// CEL reads an expression of up to 100,000 characters.
const BYTES_IN_WEBHOOK: usize = 90_000;
const _: () = assert!(MAX_NAMESPACE_BYTES <= BYTES_IN_WEBHOOK);

/// How the API server reaches holdfast, as the shipped Protect webhook says. Copying that serves each way of getting a
/// certificate, and a trial too.
pub struct Callee {
    client: Value,
    closed_seconds: u64,
    open_seconds: u64,
    pub reach: Reach,
}

impl Callee {
    /// `None` unless the API server can call it.
    pub fn of(protect_configuration: &Value) -> Option<Self> {
        let webhooks = protect_configuration["webhooks"].items();
        let client = &webhooks.first()?["clientConfig"];
        let seconds =
            |policy: &str| webhooks.iter().find(|one| one["failurePolicy"] == policy)?["timeoutSeconds"].as_u64();
        (!client["caBundle"].text().is_empty()).then(|| Self {
            client: client.clone(),
            closed_seconds: seconds("Fail").unwrap_or(10),
            open_seconds: seconds("Ignore").unwrap_or(5),
            reach: Reach::of(protect_configuration),
        })
    }

    fn at(&self, route: &str) -> Value {
        let mut client = self.client.clone();
        match self.client["url"].as_str() {
            Some(url) => {
                let base = url.rsplit_once("/mutate/").map_or(url, |(base, _)| base);
                object::set(&mut client, &["url"], [base, route].concat().into());
            }
            None => object::set(&mut client, &["service", "path"], route.into()),
        }
        client
    }
}

pub struct Webhooks {
    pub list: Vec<Value>,
    /// Of the list. A probe that carries it is answered only while this very list is in use. `None` for an empty one.
    pub fingerprint: Option<String>,
}

impl Webhooks {
    pub fn of(stage: Stage, sections: &BTreeMap<String, Section>, callee: &Callee) -> Self {
        let mut list = Vec::new();
        for failure in Failure::BOTH {
            let parts =
                sections.iter().filter_map(|(name, section)| Some((name.as_str(), section.patterns(stage, failure)?)));
            for (index, parts) in packed(parts).iter().enumerate() {
                list.extend(webhook(stage, failure, index, parts, callee));
            }
        }
        // A renewed certificate changes nothing that is in force.
        let what_is_matched: Vec<_> =
            list.iter().map(|one| (&one["name"], &one["rules"], &one["matchConditions"])).collect();
        let fingerprint = (!list.is_empty()).then(|| fingerprint(&format!("{stage:?}{}", json!(what_is_matched))));
        list.extend(fingerprint.iter().map(|fingerprint| probe_webhook(stage, fingerprint, callee)));
        Self { list, fingerprint }
    }

    pub fn are_in(&self, configuration: &Value) -> bool {
        let stored = configuration["webhooks"].items();
        stored.len() == self.list.len()
            && stored.iter().zip(&self.list).all(|(stored, wanted)| is_as_wanted(stored, wanted))
    }
}

/// Some clouds add terms to every `namespaceSelector`, and a later API server may add fields. Undoing that has no end.
fn is_as_wanted(stored: &Value, wanted: &Value) -> bool {
    wanted.entries().all(|(key, value)| match key.as_str() {
        "namespaceSelector" => {
            value["matchExpressions"].items().iter().all(|term| stored[key]["matchExpressions"].items().contains(term))
        }
        _ => stored[key] == *value,
    })
}

type Part<'a> = (&'a str, &'a Patterns);

/// Many namespaces share a webhook, since each one repeats the `caBundle` and the conditions.
fn packed<'a>(parts: impl Iterator<Item = Part<'a>>) -> Vec<Vec<Part<'a>>> {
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
fn webhook(stage: Stage, failure: Failure, index: usize, parts: &[Part], callee: &Callee) -> Option<Value> {
    let rules = Some(rules(stage, parts, &callee.reach)).filter(|rules| !rules.is_empty())?;
    let namespaces: Vec<&str> = parts.iter().map(|(namespace, _)| *namespace).collect();
    let mut terms = vec![json!({"key": NAME_LABEL, "operator": "In", "values": namespaces})];
    if stage == Stage::Reload {
        // In a Namespace that has opted in, Reload's own webhook makes this call.
        terms.push(json!({"key": keys::RELOAD, "operator": "NotIn", "values": ["enabled", "true"]}));
    }
    let mut conditions = shared_conditions(stage);
    conditions
        .push(("named-by-a-protection", patterns::condition(parts.iter().map(|(_, patterns)| patterns.item.as_str()))));
    let conditions = conditions.into_iter().map(|(name, expression)| json!({"name": name, "expression": expression}));
    let (word, policy, seconds) = match failure {
        Failure::Closed => ("closed", "Fail", callee.closed_seconds),
        Failure::Open => ("open", "Ignore", callee.open_seconds),
    };
    let own = json!({
        "name": format!("{word}-{index}.assigned.holdfast.dev"),
        "clientConfig": callee.at(stage.route()),
        "failurePolicy": policy,
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": seconds,
        "rules": rules,
        "namespaceSelector": {"matchExpressions": terms},
        "objectSelector": {},
        "matchConditions": conditions.collect::<Vec<_>>(),
    });
    // Called again, Protect would see its own repair of managedFields. Reload must see what later webhooks change.
    Some(completed(own, stage, if stage == Stage::Reload { "IfNeeded" } else { "Never" }))
}

fn probe_webhook(stage: Stage, fingerprint: &str, callee: &Callee) -> Value {
    let own = json!({
        "name": "probe.assigned.holdfast.dev",
        "clientConfig": callee.at(probe::ROUTE),
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "timeoutSeconds": 5,
        "rules": [rule(&["CREATE"], &["holdfast.dev"], &["protections"])],
        "namespaceSelector": {},
        "objectSelector": {"matchLabels": {probe::LABEL: fingerprint}},
    });
    completed(own, stage, "Never")
}

fn completed(mut webhook: Value, stage: Stage, reinvocation: &str) -> Value {
    object::set(&mut webhook, &["admissionReviewVersions"], json!(["v1"]));
    object::set(&mut webhook, &["matchPolicy"], "Equivalent".into());
    if stage.mutates() {
        object::set(&mut webhook, &["reinvocationPolicy"], reinvocation.into());
    }
    webhook
}

/// Rules only spare the API server the conditions, which decide.
fn rules(stage: Stage, parts: &[Part], reach: &Reach) -> Vec<Value> {
    let mut all: BTreeSet<(&str, &str)> = parts
        .iter()
        .flat_map(|(_, patterns)| &patterns.resources)
        .map(|(group, resource)| (group.as_str(), *resource))
        .collect();
    if all.remove(&("*", "*")) && reach.includes_every_kind() {
        return vec![rule(stage.operations(), &["*"], &["*"])];
    }
    let (custom, built_in): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, resource)| *resource == "*");
    let mut rules: Vec<Value> =
        built_in.iter().map(|(group, resource)| rule(stage.operations(), &[group], &[resource])).collect();
    if !custom.is_empty() {
        rules.push(rule(stage.operations(), &custom.iter().map(|(group, _)| *group).collect::<Vec<_>>(), &["*"]));
    }
    rules
}

fn rule(operations: &[&str], groups: &[&str], resources: &[&str]) -> Value {
    json!({"operations": operations, "apiGroups": groups, "apiVersions": ["*"], "resources": resources, "scope": "Namespaced"})
}

/// What the shipped webhooks skip, and what they serve themselves.
fn shared_conditions(stage: Stage) -> Vec<(&'static str, String)> {
    let lacks_label = |objects: &str, label: &str| {
        (
            "has-no-label-of-its-own",
            format!("[{objects}].all(o, o == null || !o.?metadata.?labels[?'{label}'].hasValue())"),
        )
    };
    if stage == Stage::Reload {
        return vec![lacks_label("object", keys::RELOAD)];
    }
    let mut cleaners = "'system:serviceaccount:kube-system:namespace-controller', \
                        'system:serviceaccount:kube-system:generic-garbage-collector'"
        .to_owned();
    if stage == Stage::ValidateDelete {
        cleaners.push_str(", 'system:kube-controller-manager'");
    }
    let mut conditions = vec![
        ("not-teardown-or-garbage-collection", format!("!(request.userInfo.username in [{cleaners}])")),
        lacks_label("object, oldObject", keys::PROTECT),
    ];
    match stage {
        Stage::MutateCreate => {
            conditions.push(("not-a-new-claim", "request.resource.resource != 'persistentvolumeclaims'".into()));
        }
        Stage::ValidateUpdate => conditions.push(("something-changes", "object != oldObject".into())),
        _ => {}
    }
    conditions
}
