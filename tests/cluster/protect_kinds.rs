//! Every form of field, on kinds other than a plain Secret.

use crate::support::*;

/// Re-applies twice, and checks that the second time writes nothing.
fn reapply(ns: &Namespace, tool: &str, manifest: &Value, target: &str) -> Value {
    ns.send(tool, manifest).ok();
    let before = ns.get(target);
    pause(1.1);
    ns.send(tool, manifest).ok();
    assert_eq!(ns.get(target), before, "{tool}");
    before
}

const UNFORCED: &str = "apply --server-side --field-manager helm";

#[test]
fn a_certificate_stays_with_its_key_and_ca() {
    let ns = ns();
    let tls = |generation| {
        ["tls.crt", "tls.key", "ca.crt"].iter().fold(secret("filled"), |secret, key| secret.holding(key, generation))
    };
    ns.apply(&tls("one")).ok();
    ns.filler().patch("secret/license", "renewer", &json!({"data": {"tls.crt": b64("renewed")}})).ok();
    let before = ns.get("secret/license");
    ns.apply(&tls("two")).ok();
    assert_eq!(ns.get("secret/license"), before);
}

#[test]
fn a_configmap_keeps_both_of_its_maps_and_never_gets_a_key_in_both() {
    let ns = ns();
    let manifest = secret("filled").with(json!({"kind": "ConfigMap", "data": {"text": "", "blob": ""}}));
    ns.apply(&manifest).ok();
    ns.filler()
        .patch(
            "configmap/license",
            "controller",
            &json!({"data": {"text": "t", "blob": null}, "binaryData": {"blob": b64("b")}}),
        )
        .ok();
    for tool in [UNFORCED, "replace"] {
        let stored = reapply(&ns, tool, &manifest, "configmap/license");
        assert_eq!((&stored["data"], &stored["binaryData"]), (&json!({"text": "t"}), &json!({"blob": b64("b")})));
    }
}

#[test]
fn replicas_stay_while_the_image_moves() {
    let manifest = |image| {
        deployment(image)
            .labelled(PROTECT, "filled")
            .setting("fields", "spec.replicas")
            .with(json!({"spec": {"replicas": 1}}))
    };
    for scale in ["scale deployment/app --replicas 3", r#"patch deployment/app -p {"spec":{"replicas":3}}"#] {
        let ns = ns();
        ns.apply(&manifest("app:1")).ok();
        ns.filler().kubectl(scale).ok();
        eventually("the controller settles", || ns.get("deployment/app")["status"]["replicas"] == 3);
        // This one puts a value from /scale into the ledger.
        ns.apply(&manifest("app:1")).ok();
        let before = ns.get("deployment/app")["metadata"]["generation"].clone();
        ns.apply(&manifest("app:1")).ok();
        assert_eq!(ns.get("deployment/app")["metadata"]["generation"], before);
        ns.apply(&manifest("app:2")).ok();
        let spec = &ns.get("deployment/app")["spec"];
        assert_eq!(
            (&spec["replicas"], &spec["template"]["spec"]["containers"][0]["image"]),
            (&json!(3), &json!("app:2"))
        );
    }
}

#[test]
fn a_label_without_fields_warns_and_changes_nothing() {
    let ns = ns();
    ns.apply(&deployment("app:1").labelled(PROTECT, "true")).ok();
    assert_says(
        &ns.apply(&deployment("app:2").labelled(PROTECT, "true")).ok().stderr,
        &["nothing is protected", "holdfast.dev/fields"],
    );
    assert_eq!(ns.get("deployment/app")["spec"]["template"]["spec"]["containers"][0]["image"], "app:2");
}

#[test]
fn a_list_item_is_found_by_name_and_comes_back_whole() {
    let ns = ns();
    let service = |ports: Value| {
        let body =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "app"}, "spec": {"ports": ports}});
        body.labelled(PROTECT, "filled").setting("fields", "spec.ports[name=web].targetPort")
    };
    let (web, tls) = (json!({"name": "web", "port": 80, "targetPort": 1}), json!({"name": "tls", "port": 443}));
    ns.send(UNFORCED, &service(json!([web, tls]))).ok();
    ns.filler().kubectl(r#"patch service/app -p {"spec":{"ports":[{"port":80,"targetPort":2}]}}"#).ok();
    let before = ns.get("service/app");
    assert_eq!(reapply(&ns, UNFORCED, &service(json!([web, tls])), "service/app"), before);
    assert_eq!(reapply(&ns, UNFORCED, &service(json!([tls])), "service/app"), before);
    let reordered = reapply(&ns, UNFORCED, &service(json!([tls, web])), "service/app");
    assert_eq!(
        (&reordered["spec"]["ports"][1]["name"], &reordered["spec"]["ports"][1]["targetPort"]),
        (&json!("web"), &json!(2))
    );
}

#[test]
fn every_form_of_field_works_on_a_custom_resource() {
    let group = ns().group();
    ns().install_crd(&crd(&group, "Widget"));
    let deployed = json!({"metadata": {"annotations": {"a.b/c": "git"}}, "spec": {"on": true, "files": {"app.conf": "git"}, "users": [{"name": "a", "key": ""}]}});
    let cases = [
        ("spec", json!({"spec": {"on": false, "added": 0}})),
        ("spec.*", json!({"spec": {"on": false, "added": []}})),
        ("spec.files.app.conf", json!({"spec": {"files": {"app.conf": "filled"}}})),
        (r#"metadata.annotations["a.b/c"]"#, json!({"metadata": {"annotations": {"a.b/c": "filled"}}})),
        ("spec.users[name=a].key", json!({"spec": {"users": [{"name": "a", "key": "filled"}]}})),
        ("spec.users[*].key", json!({"spec": {"users": [{"name": "a", "key": "filled"}]}})),
    ];
    for (fields, fill) in cases {
        for tool in ["apply --server-side --force-conflicts --field-manager kustomize-controller", "apply"] {
            let (ns, target) = (ns(), format!("widgets.{group}/w"));
            let manifest = custom(&group, "Widget", "w", json!({}))
                .with(deployed.clone())
                .labelled(PROTECT, "filled")
                .setting("fields", fields);
            ns.send(tool, &manifest).ok();
            ns.filler().patch(&target, "operator", &fill).ok();
            let before = ns.get(&target);
            assert_eq!(before.clone().with(fill.clone()), before);
            ns.send(&tool.replace("--force-conflicts", ""), &manifest).ok();
            assert_eq!(ns.get(&target), before, "{fields} by {tool}");
        }
    }
}

#[test]
fn an_atomic_list_that_loses_an_item_stays_the_deployers() {
    let ns = ns();
    ns.install_crd(&crd(&ns.group(), "Widget"));
    let target = format!("widgets.{}/w", ns.group());
    let deploy = |spec: Value| {
        let manifest = custom(&ns.group(), "Widget", "w", spec.with(json!({"on": true})));
        ns.apply(&manifest.labelled(PROTECT, "filled").setting("fields", "spec.users[*].key")).ok();
        ns.get(&target)
    };
    let users = [json!({"name": "a", "key": "git"}), json!({"name": "b", "key": "git"})];
    deploy(json!({"users": users}));
    assert_eq!(deploy(json!({"users": users[..1]})), deploy(json!({"users": users[..1]})));
    assert_eq!(deploy(json!({}))["spec"], json!({"on": true}));
}

#[test]
fn a_deeply_nested_object_passes() {
    let ns = ns();
    ns.install_crd(&crd(&ns.group(), "Widget"));
    let manifest =
        custom(&ns.group(), "Widget", "w", json!({"deep": "HERE"})).labelled(PROTECT, "true").setting("fields", "spec");
    let body = manifest.to_string().replace("\"HERE\"", &format!("{}{}", "[".repeat(5000), "]".repeat(5000)));
    let (status, answer) =
        Rest::new(&ns).raw("POST", &format!("/apis/{}/v1/namespaces/{{ns}}/widgets", ns.group()), "json", &body);
    assert_eq!(status, 201, "{answer}");
    assert_says(&answer, &["holdfast.dev/ledger"]);
}

#[test]
fn a_cluster_scoped_object_can_be_guarded() {
    let ns = ns();
    let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns.name}});
    ns.apply(&manifest.labelled(PROTECT, "true").setting("on-delete", "deny")).ok();
    ns.kubectl(&format!("delete namespace {}", ns.name)).refused(&["on-delete"]);
    eventually("an Event", || {
        SHARED
            .plane
            .within("default")
            .events("WriteDenied")
            .iter()
            .any(|event| event["involvedObject"]["name"] == ns.name)
    });
}
