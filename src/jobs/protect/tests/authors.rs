//! Who wrote a value: `decide/author.rs`, as a table.

use crate::base::json::{Value, json};
use crate::base::object;
use crate::fields::managed::owned_path;
use crate::jobs::protect::Summary;
use crate::settings::keys;

/// `owners` are `manager:path` or `manager:path:apiVersion`, and `filled` is what the ledger credits to `operator`.
fn author(kind: &str, fields: &str, body: Value, filled: Option<&[&str]>, owners: &[&str]) -> String {
    let entry = |text: &&str| {
        let parts: Vec<&str> = text.split(':').collect();
        let (manager, subresource) = parts[0].split_once('/').unwrap_or((parts[0], ""));
        let mut entry =
            json!({"manager": manager, "subresource": subresource, "apiVersion": parts.get(2).unwrap_or(&"v1")});
        for path in parts[1].split(',').map(|path| owned_path(&path.split('>').collect::<Vec<_>>())) {
            object::set(&mut entry["fieldsV1"], &path.iter().map(String::as_str).collect::<Vec<_>>(), json!({}));
        }
        entry
    };
    let mut object = body;
    crate::base::json::tests::merge(
        &mut object,
        &json!({"apiVersion": "v1", "kind": kind, "metadata": {
            "labels": {keys::PROTECT: "filled"}, "annotations": {keys::FIELDS: fields},
            "managedFields": owners.iter().chain(&["helm:type"]).map(entry).collect::<Vec<_>>(),
        }}),
    );
    if let Some(fields) = filled {
        let ledger =
            json!({"v": 1, "label": {"manager": "helm"}, "fills": [{"by": {"manager": "operator"}, "fields": fields}]});
        object::set(&mut object, &keys::path(keys::LEDGER), ledger.to_string().into());
    }
    let field = Summary::of(&object, None).unwrap().fields.remove(0);
    field.filled_by.map_or(field.state.into(), |filler| filler.describe())
}

#[test]
fn the_author_of_a_secrets_key() {
    let (followed, new): (Option<&[&str]>, _) = (Some(&[]), None);
    let table: [(&str, _, &[&str], &str); 11] = [
        ("", Some(&["data.a"][..]), &[], "empty"),
        ("x", Some(&["data.a"]), &["helm:data>a"], "operator"),
        ("x", Some(&["data.*"]), &[], "operator"),
        ("x", Some(&["data.*"]), &["helm:data>a"], "deployed"),
        ("x", followed, &[], "deployed"),
        ("x", followed, &["job:data>a"], "job"),
        ("x", followed, &["velero:data>a,metadata>annotations>holdfast.dev/ledger"], "deployed"),
        ("x", new, &[], "an unknown writer"),
        ("x", new, &["helm:data>a", "job:data>a"], "deployed"),
        ("x", new, &["helm:data>a", "job:stringData>a"], "job"),
        ("x", new, &["kubectl-client-side-apply:data>a"], "kubectl-client-side-apply"),
    ];
    for (value, filled, owners, expected) in table {
        assert_eq!(
            author("Secret", "", json!({"data": {"a": value}}), filled, owners),
            expected,
            "{filled:?} {owners:?}"
        );
    }
}

#[test]
fn a_fill_belongs_to_the_value_however_it_is_spelt() {
    let spec =
        json!({"spec": {"auth": {"token": "x"}, "users": [{}, {"name": "a", "key": "x"}], "replicas": 0, "size": 1}});
    let table: [(&str, &[&str], &[&str], &str); 10] = [
        ("spec.auth", &["spec.auth.token"], &[], "operator"),
        ("spec.auth.token", &["spec"], &[], "operator"),
        ("spec.users[name=a].key", &["spec.users[1].key"], &[], "operator"),
        ("spec.users[*].key", &["spec.users[key=x]"], &[], "operator"),
        ("spec.size", &["spec.auth.token"], &[], "deployed"),
        ("spec.size", &["spec.sizeInAnotherVersion"], &[], "operator"),
        ("spec.size", &[], &["job:spec>sizeInAnotherVersion:v2"], "job"),
        ("spec.size", &[], &["autoscaler/scale:spec>size"], "autoscaler"),
        ("spec.replicas", &[], &[], "an unknown writer"),
        ("spec.replicas", &[], &["helm:spec>replicas"], "deployed"),
    ];
    for (fields, filled, owners, expected) in table {
        assert_eq!(
            author("Widget", fields, spec.clone(), Some(filled), owners),
            expected,
            "{fields} {filled:?} {owners:?}"
        );
    }
}
