//! What the patterns match is tested on a real API server, which alone can run them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::callee::Callee;
use super::expected::Expected;
use super::limits::select;
use super::plan::WebhookPlan;
use super::returning::{self, Returning};
use super::status::Readiness;
use super::store::Wanted;
use super::{hand_over, rotation};
use crate::admission::Review;
use crate::base::json::{Value, json};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::model::copy::Target;
use crate::services::configurations::{Configuration, Installed};
use crate::services::protections::Stored;
use crate::services::reach::Reach;
use crate::services::secret_path::Tokens;

fn at(second: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(1_800_000_000 + second)
}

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

fn shipped() -> Vec<(Configuration, Value)> {
    let files = [
        include_str!("../../../manifests/protect/webhooks.yaml"),
        include_str!("../../../manifests/protection/webhooks.yaml"),
        include_str!("../../../manifests/hold/webhooks.yaml"),
        include_str!("../../../manifests/reload/webhooks.yaml"),
    ];
    let mut all: Vec<Value> = serde_saphyr::from_str_multiple(&files.join("---\n")).unwrap();
    for webhook in all.iter_mut().filter_map(|one| one.get_mut("webhooks")).flat_map(Value::items_mut) {
        webhook["clientConfig"]["caBundle"] = "A".repeat(3000).into();
    }
    let find =
        |one: Configuration| all.iter().find(|found| found.name() == one.name && found.kind() == one.kind().name);
    Configuration::SHIPPED.into_iter().filter_map(|one| Some((one, find(one)?.clone()))).collect()
}

fn subject(group: &str, kind: &str, namespace: &str, name: &str) -> String {
    returning::subject(&Target {
        group: group.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
    })
}

fn callee() -> Callee {
    Callee::of(&shipped()[0].1).unwrap()
}

fn tokens() -> Tokens {
    Tokens { current: "a".repeat(40), since: at(0), previous: None }
}

fn wanted(tokens: &Tokens, all: &[Arc<Stored>], expected: &[Expected], returning: &Returning) -> Vec<Wanted> {
    WebhookPlan::new(&callee(), tokens, "holdfast-system", all).all(
        &shipped().into_iter().collect(),
        expected,
        returning,
    )
}

fn as_stored(wanted: &Wanted) -> Value {
    wanted.patch(&Value::Null, &callee(), at(0))
}

fn assert_fits(wanted: &[Wanted]) {
    for one in wanted {
        assert!(as_stored(one).to_string().len() < 1_500_000, "etcd's limit, in {}", one.configuration.name);
        let mut conditions = one.webhooks.iter().flat_map(|webhook| webhook["matchConditions"].items());
        assert!(conditions.all(|condition| condition["expression"].text().len() < 100_000), "CEL's limit");
    }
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
    assert!(full.over_limit.len() > 250, "{}", full.over_limit.len());
    assert_fits(&wanted(&tokens(), &all, &[], &Returning::default()));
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
    let all = [stored("shop", "app", entries(1), None)];
    let named = &wanted(&tokens(), &all, &[], &Returning::default())[1];
    let mut configuration = as_stored(named);
    assert!(named.is_in(&configuration, &callee()));
    let terms = &mut configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"];
    terms.push(json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]}));
    assert!(named.is_in(&configuration, &callee()), "a cloud's own term is left alone");
    configuration["webhooks"][0]["failurePolicy"] = "Fail".into();
    assert!(!named.is_in(&configuration, &callee()));
}

#[test]
fn only_webhooks_that_fail_open_have_the_token_and_all_of_those_do() {
    let mut returning = Returning::default();
    returning.add(&subject("", "Secret", "shop", "db"), at(0));
    let reloads = json!({"kind": "Deployment", "name": "web", "reload": true});
    let all = [stored("shop", "app", [entries(3), vec![reloads]].concat(), None)];
    for one in wanted(&tokens(), &all, &[], &returning) {
        assert!(!one.webhooks.is_empty(), "{}", one.configuration.name);
        for webhook in as_stored(&one)["webhooks"].items() {
            assert_eq!(
                webhook.to_string().contains(&tokens().current),
                webhook["failurePolicy"] == "Ignore",
                "{webhook}"
            );
        }
    }
}

#[test]
fn a_token_is_replaced_when_due_and_the_old_one_stays_while_any_webhook_has_it() {
    let installed = |labelled: &Tokens, others: &Tokens| -> Installed {
        let of = |tokens| wanted(tokens, &[], &[], &Returning::default());
        let all = of(labelled).into_iter().take(1).chain(of(others).into_iter().skip(1));
        all.map(|one| (one.configuration, as_stored(&one))).collect()
    };
    let next = |installed: &Installed, second| {
        rotation::tokens(installed, None, Duration::from_secs(1000), at(second)).unwrap()
    };
    let first = tokens();
    assert!(next(&installed(&first, &first), 999) == first);
    let second = next(&installed(&first, &first), 1000);
    assert!(second.current != first.current && second.previous.as_ref() == Some(&first.current));
    assert!(next(&installed(&second, &second), 1059) == second, "an API server may lag");
    assert!(next(&installed(&second, &first), 9000) == second, "a configuration still has it");
    assert!(next(&installed(&second, &second), 1060) == Tokens { previous: None, ..second });

    let after_a_delete = rotation::tokens(&Installed::from_iter([]), Some(tokens()), Duration::MAX, at(0)).unwrap();
    assert!(after_a_delete.current != first.current && after_a_delete.previous == Some(first.current));
}

#[test]
fn a_protection_is_expected_until_it_is_stored_or_its_write_must_have_failed() {
    let expected = |old_generation: i64, dry_run: bool| {
        let object = json!({
            "apiVersion": "holdfast.dev/v1alpha1", "kind": "Protection", "metadata": {"name": "app"},
            "spec": {"objects": [{"kind": "Secret", "name": "coming", "protect": "filled"}]},
        });
        let request = json!({
            "uid": "1", "operation": "UPDATE", "namespace": "shop", "dryRun": dry_run, "object": object,
            "oldObject": {"metadata": {"generation": old_generation}},
        });
        Expected::of(&Review::of(&request).unwrap(), at(0))
    };
    let (all, edit) = ([stored("shop", "app", entries(1), Some(2))], expected(2, false).unwrap());
    assert!(edit.is_outstanding(&all, at(39)) && !edit.is_outstanding(&all, at(40)));
    assert!(!expected(1, false).unwrap().is_outstanding(&all, at(0)) && expected(2, true).is_none());

    let list = edit.added_to(vec![edit.clone()]);
    let plan = wanted(&tokens(), &all, &list, &Returning::default());
    assert_eq!(Expected::all_in(&as_stored(&plan[1])), [edit]);
    let naming = |name: &str| plan.iter().filter(|one| json!(one.webhooks).to_string().contains(name)).count();
    assert_eq!((naming("coming"), naming("xxx0")), (1, 4), "nothing fails closed for what may never be stored");
}

#[test]
fn a_returning_name_reads_back_lingers_and_makes_way_for_newer_ones() {
    let read_back = |returning: &Returning| {
        let plan = wanted(&tokens(), &[], &[], returning);
        assert_fits(&plan);
        Returning::in_configuration(&as_stored(&plan[2]))
    };
    let (odd, other) =
        (subject("rbac.authorization.k8s.io", "Role", "shop", "a:'\"\\é"), subject("", "Namespace", "", "x"));
    let mut returning = Returning::default();
    returning.add(&odd, at(0));
    returning.add(&other, at(0));
    let both = returning.clone();
    assert_eq!(read_back(&both), both);

    returning.add(&odd, at(1800));
    returning.align(&BTreeSet::new(), at(3599));
    assert_eq!(returning, both, "neither costs a write");
    returning.align(&BTreeSet::from([odd.clone()]), at(3600));
    let kept = format!("{returning:?}");
    assert!(kept.contains("Role") && !kept.contains("Namespace"), "{kept}");

    for index in 0..12_000 {
        returning.add(&subject("", "Secret", &format!("{index:n>63}"), "db"), at(4000 + index));
    }
    let fitting = format!("{:?}", read_back(&returning));
    assert!(fitting.contains("n11999/") && !fitting.contains("Role"));
}

#[test]
fn the_hand_over_waits_for_every_pod_of_another_template_that_may_still_answer() {
    let pod = |hash: &str, phase: &str, deleted: Option<i64>| {
        let metadata = json!({"labels": {"pod-template-hash": hash}, "deletionTimestamp": deleted.map(at)});
        json!({"metadata": metadata, "status": {"phase": phase}})
    };
    for (other, waits) in [
        (pod("new", "Running", None), false),
        (pod("old", "Running", None), true),
        (pod("old", "Running", Some(30)), true),
        (pod("old", "Running", Some(-30)), false),
        (pod("old", "Failed", None), false),
    ] {
        assert_eq!(hand_over::is_rolling(&[pod("new", "Running", None), other.clone()], at(0)), waits, "{other}");
    }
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
    assert_eq!(Readiness::of(&stored.protection, &[widget], &reach).update(&stored, Timestamp::UNIX_EPOCH), None);
}

#[test]
fn each_webhook_has_one_condition_and_only_the_work_sees_a_write_that_changes_nothing() {
    let skips_no_ops = |webhook: &Value| {
        let [condition] = webhook["matchConditions"].items() else { panic!("{}", webhook["name"]) };
        condition["expression"].text().contains("object != oldObject")
    };
    let is_for_updates = |webhook: &&Value| webhook["rules"][0]["operations"].items().contains(&"UPDATE".into());
    let own = wanted(&tokens(), &[stored("shop", "app", entries(1), None)], &[], &Returning::default());
    let own = own.into_iter().map(|one| (one.configuration, json!({"webhooks": one.webhooks})));
    let all: Vec<(Configuration, Value)> = shipped().into_iter().chain(own).collect();
    for (configuration, expected) in [
        (Configuration::PROTECT, true),
        (Configuration::PROTECT_CHECK, true),
        (Configuration::CHECK_UPDATE, true),
        (Configuration::LABELLED, false),
        (Configuration::NAMED, false),
    ] {
        let (_, stored) = all.iter().find(|(one, _)| *one == configuration).unwrap();
        let first = stored["webhooks"].items().iter().find(is_for_updates).unwrap();
        assert_eq!(skips_no_ops(first), expected, "{}", configuration.name);
    }
}
