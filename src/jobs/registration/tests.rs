//! What the patterns match is tested on a real API server, which alone can run them.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::limits::{Selection, select};
use super::stage::Stage;
use super::status::Verdict;
use super::webhooks::{Callee, Webhooks};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::services::protections::Stored;
use crate::services::reach::Reach;

/// Its uid is its namespace and name. `ready` is the generation that its status calls Ready; its own is 2.
fn stored(namespace: &str, name: &str, objects: Vec<Value>, ready: Option<u8>) -> Arc<Stored> {
    let status = ready.map(
        |generation| json!({"observedGeneration": generation, "conditions": [{"type": "Ready", "status": "True"}]}),
    );
    let metadata = json!({"namespace": namespace, "name": name, "uid": format!("{namespace}/{name}"), "generation": 2});
    Arc::new(Stored::read(&json!({"metadata": metadata, "spec": {"objects": objects}, "status": status})))
}

/// With names of 40 characters.
fn entries(count: usize) -> Vec<Value> {
    let entry = |index: usize| {
        let (kind, on_delete) = [("Secret", "keep"), ("ConfigMap", "allow"), ("Deployment", "allow")][index % 3];
        json!({"kind": kind, "name": format!("{index:x>40}"), "protect": "write-once", "onDelete": on_delete})
    };
    (0..count).map(entry).collect()
}

fn webhooks(stage: Stage, selection: &Selection) -> Webhooks {
    let client = json!({"service": {"name": "holdfast", "path": "/mutate/protect"}, "caBundle": "A".repeat(3000)});
    Webhooks::of(stage, &selection.sections, &Callee::of(&json!({"webhooks": [{"clientConfig": client}]})).unwrap())
}

#[test]
fn a_thousand_namespaces_fit_and_past_the_limit_only_new_protections_are_left_out() {
    let cluster = |ready: fn(usize) -> Option<u8>, count: fn(usize) -> usize| -> Vec<_> {
        (0..1300)
            .map(|index| stored(&format!("team-{index:n>25}"), "app", entries(count(index)), ready(index)))
            .collect()
    };
    let fresh = select(cluster(|_| None, |_| 20).iter());
    assert!(
        fresh.sections.len() >= 1000 && fresh.sections.len() + fresh.over_limit.len() == 1300,
        "{}",
        fresh.sections.len()
    );
    assert!(fresh.over_limit.values().all(|limit| limit.contains("no room")) && !fresh.over_limit.is_empty());

    // The last thousand are in force, and some of them have grown since.
    let all =
        cluster(|index| (index >= 300).then_some(if index >= 1200 { 1 } else { 2 }), |index| 20 + index / 1200 * 30);
    let full = select(all.iter());
    assert!(all[300..].iter().all(|one| !full.over_limit.contains_key(&one.protection.uid)));
    assert_eq!(full.over_limit.len(), 300);
    for stage in Stage::ALL {
        let list = webhooks(stage, &full).list;
        assert!(json!(list).to_string().len() < 1_500_000, "etcd's limit, in {stage:?}");
        let mut conditions = list.iter().flat_map(|webhook| webhook["matchConditions"].items());
        assert!(conditions.all(|condition| condition["expression"].text().len() < 100_000), "CEL's limit");
    }
}

#[test]
fn one_namespace_cannot_take_the_room_of_the_others() {
    let long = |index| json!({"kind": "Secret", "name": format!("{index:x>250}"), "protect": "filled"});
    let all = [
        stored("a", "in-force", entries(300), Some(2)),
        stored("a", "extra", entries(300), None),
        stored("b", "long", (0..200).map(long).collect(), None),
        stored("c", "plain", entries(1), None),
    ];
    let selection = select(all.iter());
    assert_eq!(selection.sections.keys().collect::<Vec<_>>(), ["a", "c"]);
    assert!(
        selection.over_limit["a/extra"].contains("500 entries") && selection.over_limit["b/long"].contains("32 kB")
    );
}

#[test]
fn webhooks_are_rewritten_only_when_they_must_be() {
    let of = |fields: &str| {
        let entry = json!({"kind": "Secret", "name": "db", "protect": "filled", "fields": [fields]});
        webhooks(Stage::MutateUpdate, &select([stored("shop", "app", vec![entry], None)].iter()))
    };
    let mut configuration = json!({"webhooks": of("data.a").list});
    assert!(of("data.b").are_in(&configuration));
    let terms = configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap();
    terms.push(json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]}));
    assert!(of("data.a").are_in(&configuration), "a cloud's own term is left alone");
    configuration["webhooks"][0]["failurePolicy"] = "Ignore".into();
    assert!(!of("data.a").are_in(&configuration));
    assert!(webhooks(Stage::MutateUpdate, &Selection::default()).list.is_empty());
}

#[test]
fn the_first_format_opens_whole_and_is_not_rewritten() {
    let stored = Stored::read(&include_str!("../../../tests/fixtures/protection-v1alpha1.json").parse().unwrap());
    let widget = Kind {
        api_version: "example.com/v1".into(),
        name: "Widget".into(),
        plural: "widgets".into(),
        namespaced: true,
    };
    let reach = Reach::of(&json!({"webhooks": [{"rules": [{"apiGroups": ["*"], "resources": ["*"]}]}]}));
    assert_eq!(Verdict::of(&stored.protection, &[widget], &reach).update(&stored, Timestamp::UNIX_EPOCH), None);
}
