use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

use super::*;
use crate::base::object::Object;
use crate::manifest;
use crate::model::content;
use crate::model::guard::Guards;
use crate::settings::protection::Protection;

const RANDOM: [&str; 2] = ["x7Kq2mZp9Rt4Vw8c", "Hn3bY6dLs1Fg5JaE"];

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    json_patch::merge(&mut body, &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}));
    body
}

fn secret(name: &str, keys: Value) -> Value {
    object("v1", "Secret", name, json!({"stringData": keys}))
}

fn widget(spec: Value) -> Value {
    object("example.com/v1", "Widget", "main", json!({"spec": spec}))
}

fn protection(name: &str, entries: Value) -> Value {
    let body = json!({"metadata": {"namespace": "shop"}, "spec": {"objects": entries}});
    object("holdfast.dev/v1alpha1", "Protection", name, body)
}

fn guards(protections: &[Value]) -> Guards {
    let mut guards = Guards::default();
    protections.iter().for_each(|protection| guards.add(protection));
    guards
}

fn scan(renders: &[Vec<Value>; 2], protections: &[Value]) -> Report {
    let [first, second] = renders.each_ref().map(|render| Render::of(&render.iter().collect::<Vec<_>>(), "shop"));
    compare(&first, &second, &guards(protections))
}

fn proposed(renders: &[Vec<Value>; 2], protections: &[Value]) -> Vec<Value> {
    let yaml = proposal::yaml(&scan(renders, protections), &guards(protections), "shop", Some("shop"));
    manifest::documents(&yaml).map(|document| document.content.unwrap()).collect()
}

/// A line for each field, with its reasons and cautions.
fn verdicts(renders: &[Vec<Value>; 2]) -> Vec<String> {
    let report = scan(renders, &[]);
    let fields = report.findings.iter().flat_map(|finding| &finding.fields);
    fields.map(|field| format!("{} {:?} {}", field.field, field.standing, field.review.join("; "))).collect()
}

#[track_caller]
fn assert_verdict(render: impl Fn(&str) -> Value, parts: &[&str]) {
    let verdicts = verdicts(&RANDOM.map(|random| vec![render(random)]));
    assert!(verdicts.len() == 1 && parts.iter().all(|part| verdicts[0].contains(part)), "{verdicts:?} lacks {parts:?}");
}

#[test]
fn a_field_in_a_list_is_named_as_narrowly_as_protect_can() {
    let user = |name: &str, key: &str| json!({"name": name, "key": key});
    assert_verdict(|x| widget(json!({"users": [user("a", "k"), user("b", x)]})), &["spec.users[name=b].key Proposed"]);
    assert_verdict(|x| widget(json!({"ports": [{"port": 80}, {"port": 81, "id": x}]})), &["spec.ports[port=81].id "]);
    assert_verdict(|x| widget(json!({"keys": [{"id": x}, {"id": "k"}]})), &["spec.keys[*].id Proposed", "in each"]);
    assert_verdict(|x| widget(json!({"args": ["--token", x]})), &["spec.args Proposed", "only a part"]);
    assert_verdict(|x| widget(json!({"a.b": {"*": x}})), &[r#"spec["a.b"]["*"] Proposed"#]);
}

#[test]
fn what_keeping_would_not_help_is_withheld_with_the_reason() {
    let shuffled = |x: &str| if x == RANDOM[0] { json!(["a", "b"]) } else { json!(["b", "a"]) };
    let template = |x: &str| json!({"template": {"metadata": {"annotations": {"checksum": x}}}});
    assert_verdict(|x| widget(json!({"hosts": shuffled(x)})), &["Withheld", "only the order"]);
    assert_verdict(|x| widget(json!({"pulls": [{"name": x}]})), &["spec.pulls Withheld", "only one render"]);
    let twice = |x: &str| json!({"env": [{"name": "A", "value": "a"}, {"name": "A", "value": x}]});
    assert_verdict(|x| widget(twice(x)), &["Withheld", "names just this field"]);
    assert_verdict(|x| widget(template(x)), &["Withheld", "Reload cannot roll this kind"]);
    assert_verdict(|x| object("v1", "Pod", "a", json!({"spec": {"hostname": x}})), &["cannot cover the kind Pod"]);
    assert_verdict(|x| object("a.io/v1", "ClusterIssuer", "a", json!({"spec": {"key": x}})), &["its own namespace"]);

    let renamed =
        RANDOM.map(|x| vec![secret(&x.to_lowercase(), json!({})), widget(json!({"secret": x.to_lowercase()}))]);
    let verdicts = verdicts(&renamed).join("\n");
    assert!(verdicts.contains("metadata.name Withheld") && verdicts.contains("point at nothing"), "{verdicts}");
}

#[test]
fn only_workloads_that_reload_can_roll_get_reload() {
    let render = |x: &str| {
        let template = json!({"metadata": {"annotations": {"checksum": x}}});
        let hook =
            json!({"metadata": {"annotations": {"helm.sh/hook": "post-install"}}, "spec": {"template": template}});
        vec![
            object("batch/v1", "CronJob", "a", json!({"spec": {"jobTemplate": {"spec": {"template": template}}}})),
            object("batch/v1", "Job", "hook", hook),
            object("apps/v1", "StatefulSet", "b", json!({"spec": {"template": template}})),
        ]
    };
    let entries = json!([
        {"kind": "CronJob", "name": "a", "protect": "write-once", "fields": ["spec.jobTemplate.spec.template.metadata.annotations.checksum"]},
        {"kind": "StatefulSet", "name": "b", "protect": "write-once", "reload": true, "fields": ["spec.template.metadata.annotations.checksum"]},
    ]);
    assert_eq!(proposed(&RANDOM.map(render), &[])[0]["spec"]["objects"], entries);
}

#[test]
fn each_catch_gets_its_own_comment_and_a_plain_value_none() {
    let hash = |x: &str| format!("admin:$2a$10${x}{x}{x}\n");
    let key = |x: &str| format!("-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBg{x}\n-----END PRIVATE KEY-----\n");
    type Generator<'a> = &'a dyn Fn(&str) -> String;
    let cases: [(Generator<'_>, &[&str]); 8] = [
        (&|x| x.into(), &[]),
        (&|x| BASE64_STANDARD.encode(x), &[]),
        (&key, &[]),
        (&hash, &["salted"]),
        (&|x| format!("db:{x}"), &["only a part"]),
        (&|x| format!("{x} level=information {x}"), &["only a part"]),
        (&|x| format!("[server]\nport = 80\n{}", key(x)), &["only a part"]),
        (&|_| authority().0, &["certificate"]),
    ];
    for (value, expected) in cases {
        let [first, second] = RANDOM.map(value);
        let cautions = content::cautions(&first, &second);
        let agree =
            cautions.len() == expected.len() && cautions.iter().zip(expected).all(|(one, part)| one.contains(part));
        assert!(agree, "{first}: {cautions:?}");
    }
}

/// A CA's certificate, and one that it has signed. Every such CA has the same name.
fn authority() -> (String, String) {
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let own = params.self_signed(&key).unwrap().pem();
    let leaf = CertificateParams::new(["hook".into()]).unwrap();
    (own, leaf.signed_by(&KeyPair::generate().unwrap(), &Issuer::new(params, key)).unwrap().pem())
}

#[test]
fn a_certificate_that_belongs_to_any_bundle_is_never_proposed() {
    let holders: [fn(Value) -> Value; 3] = [
        |config| {
            let webhooks = json!({"webhooks": [{"name": "a", "clientConfig": config}]});
            object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "a", webhooks)
        },
        |config| object("apiregistration.k8s.io/v1", "APIService", "a", json!({"spec": config})),
        |config| {
            let spec = json!({"spec": {"conversion": {"webhook": {"clientConfig": config}}}});
            object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", spec)
        },
    ];
    for holder in holders {
        let render = |x: &str| {
            let ((ca, leaf), (_, stranger)) = (authority(), authority());
            vec![
                holder(json!({"caBundle": BASE64_STANDARD.encode(&ca)})),
                secret("leaf-only", json!({"cert": leaf, "password": x})),
                secret("other-ca-of-that-name", json!({"cert": stranger})),
                object("v1", "ConfigMap", "trust", json!({"data": {"ca.crt": ca}})),
            ]
        };
        let entries = &proposed(&RANDOM.map(render), &[])[0]["spec"]["objects"];
        assert_eq!(entries.items().iter().map(|entry| &entry["name"]).collect::<Vec<_>>(), ["other-ca-of-that-name"]);
    }
}

#[test]
fn a_protection_that_exists_is_extended_and_loses_nothing() {
    let render = |x: &str| ["db-a", "db-b", "new", "own", "weak"].map(|name| secret(name, json!({"key": x}))).to_vec();
    let entry = |name: &str, mode: &str, fields: Value| json!({"kind": "Secret", "name": name, "protect": mode, "fields": fields});
    let mut wide = entry("db-*", "write-once", json!(["data.other"]));
    wide["onDelete"] = "deny".into();
    let (weak, unrelated) = (entry("weak", "filled", json!(["data.*"])), entry("gone", "filled", json!(["data.a"])));
    let existing = [
        protection("platform", json!([wide, weak])),
        protection("shop", json!([unrelated, entry("own", "write-once", json!(["data.old"]))])),
    ];
    let printed = proposed(&RANDOM.map(render), &existing);
    let summary = |entry: &Value| format!("{} {} {}", entry["name"].text(), entry["onDelete"].text(), entry["fields"]);
    let summaries: Vec<String> = printed.iter().flat_map(|one| one["spec"]["objects"].items()).map(summary).collect();
    let expected = [
        r#"db-a deny ["data.other","data.key"]"#,
        r#"db-b deny ["data.other","data.key"]"#,
        r#"db-* deny ["data.other"]"#,
        r#"weak  ["data.*"]"#,
        r#"gone  ["data.a"]"#,
        r#"own keep ["data.old","data.key"]"#,
        r#"new keep ["data.key"]"#,
    ];
    assert_eq!(summaries, expected);
    assert_eq!(scan(&RANDOM.map(render), &printed).at_risk(), 1);
    assert_eq!(proposed(&RANDOM.map(render), &printed), printed);
}

#[test]
fn more_entries_than_a_namespace_may_have_get_a_comment() {
    let render = |x: &str| (0..501).map(|index| secret(&format!("s{index}"), json!({"key": x}))).collect();
    let yaml = proposal::yaml(&scan(&RANDOM.map(render), &[]), &guards(&[]), "shop", None);
    assert!(yaml.contains("may have 500 entries") && yaml.contains("name: s500\n"));
}

/// Trees with awkward keys and names, where `true` stands for a generated value.
fn trees() -> impl Strategy<Value = Value> {
    let key =
        || prop_oneof!["[a-c]", "[a-c.*\\[\\]\"'=, \\\\\n\u{1b}\u{202e}é$#:]{0,4}", "metadata|annotations|data|on|1e3"];
    any::<bool>().prop_map(Value::from).prop_recursive(4, 24, 4, move |inner| {
        let item = (prop::option::of(key()), key(), inner.clone()).prop_map(|(name, key, value)| match name {
            Some(name) => json!({key: value, "name": name}),
            None => json!({key: value}),
        });
        prop_oneof![
            prop::collection::btree_map(key(), inner, 1..4).prop_map(|map| json!(map)),
            prop::collection::vec(item, 1..4).prop_map(Value::from),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_proposed_is_a_valid_protection_of_those_very_fields(tree in trees()) {
        let render = |x: &str| vec![widget(tree.to_string().replace("true", &format!("\"{x}\"")).parse().unwrap())];
        let renders = RANDOM.map(render);
        let printed = proposed(&renders, &[]);
        prop_assert_eq!(Protection::read(&printed[0]).problems, []);
        let (before, after) = (scan(&renders, &[]), scan(&renders, &printed));
        prop_assert_eq!(after.count(|standing| *standing == Standing::Proposed), 0);
        prop_assert!(after.omissions().iter().all(|why| why.contains("names just this field")), "{:?}", after.omissions());
        prop_assert!(after.at_risk() == 0 || tree.to_string().contains("name"), "{:?}", after.findings);
        prop_assert_eq!(before.at_risk() == 0, renders[0] == renders[1]);
    }
}
