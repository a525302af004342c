//! `holdfast scan` with real Helm, and on what real clients leave in a cluster.

use crate::support::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/charts/shop");

fn helm(ns: &Namespace, program: &str, words: &str) -> String {
    run(ns.command(program, words).args(["shop", CHART]), "").ok().stdout
}

/// Each field of a JSON report, as `OBJECT FIELD CAUSE STATE`.
fn fields(report: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let of_object = |finding: &Value| {
        let row =
            |field: &Value| [&finding["object"], &field["field"], &field["cause"], &field["state"]].map(text).join(" ");
        items(&finding["fields"]).iter().map(row).collect::<Vec<_>>()
    };
    items(&report["findings"]).iter().flat_map(of_object).collect()
}

fn put_in_force(ns: &Namespace, protection: &str) {
    ns.apply(protection).ok();
    ns.kubectl("wait protections --all --for condition=Ready --timeout 180s").ok();
}

#[test]
fn a_scanned_protection_ends_the_churn_and_a_real_change_rolls_only_its_consumer() {
    let ns = ns();
    let sync = |flags: &str| {
        ns.apply_as("argocd-controller", &helm(&ns, "helm4", &format!("template {flags}"))).ok();
    };
    let data = || ["web", "worker"].map(|name| ns.get(&format!("secret/shop-{name}"))["data"].clone());
    let template = |name: &str| ns.get(&format!("deployment/shop-{name}"))["spec"]["template"].clone();
    sync("");
    let (first, templates) = (data(), ["web", "worker"].map(template));

    // Helm is not told the namespace here: scan's own -n must reach it.
    let mut scan = ns.command(BINARY, "scan -o yaml -- helm4 template shop");
    let protection = run(scan.arg(CHART), "").ok().stdout;
    assert_says(&protection, &[&format!("namespace: {}", ns.name), "protect: generated", "sync-wave"]);
    put_in_force(&ns, &protection);
    let has_record =
        |deployment: &Value| !deployment["metadata"]["annotations"]["holdfast.dev/reload-record"].is_null();
    eventually("Reload knows both", || ns.list("deployments").iter().all(has_record));
    (0..2).for_each(|_| sync(""));
    assert_eq!((data(), ["web", "worker"].map(template)), (first.clone(), templates.clone()));

    sync("--set level=debug");
    assert_eq!(data(), [first[0].clone().with(json!({"level": b64("debug")})), first[1].clone()]);
    // The Deployment may have been written before the Secret, and then rolls with its next write.
    sync("--set level=debug");
    eventually("the consumer rolls", || template("web") != templates[0]);
    assert_eq!(template("worker"), templates[1]);
}

#[test]
fn a_certificate_of_a_webhook_is_left_out_by_scan_and_reported_by_check() {
    let ns = ns();
    helm(&ns, "helm4", "install --set webhook=true");
    helm(&ns, "helm4", "upgrade --set webhook=true");
    let printed = ns.holdfast("scan -o yaml").ok();
    assert_says(
        &printed.stderr,
        &["Not proposed: secret/shop-hook", &format!("caBundle of validatingwebhookconfiguration/{}", ns.name)],
    );
    let names: Vec<Value> =
        items(&documents(&printed.stdout)[0]["spec"]["objects"]).iter().map(|entry| entry["name"].clone()).collect();
    assert_eq!(names, ["shop-web", "shop-worker", "shop-web", "shop-worker"]);

    let mut manifests = documents(&helm(&ns, "helm4", "template --set webhook=true"));
    manifests.iter_mut().for_each(|manifest| *manifest = manifest.clone().labelled(PROTECT, "write-once"));
    manifests.retain(|manifest| manifest["kind"] != "Deployment");
    let checked = run(offline().args(["check", "-f", "-"]), list(&manifests).to_string()).exits(1).stdout;
    assert_says(
        &checked,
        &["error: secret/shop-hook: data.tls.crt, data.tls.key are protected by its label", "caBundle"],
    );
    assert!(!checked.contains("secret/shop-web"), "{checked}");
}

#[test]
fn helms_history_tells_generated_values_from_deliberate_changes() {
    let ns = ns();
    helm(&ns, "helm3", "install");
    assert_says(&ns.holdfast("scan").ok().stdout, &["only one revision", "shop", "no field found at risk"]);
    // The image, a label and a key of the Secret change in every revision too.
    helm(&ns, "helm3", "upgrade --set level=debug --set-string tag=2f9c1a7e");
    helm(&ns, "helm3", "upgrade --set level=warning --set-string tag=b3d8e0c4");
    ns.filler().patch("secret/shop-worker", "licensing", &json!({"data": {"license": b64(REAL)}})).ok();

    let printed = ns.holdfast("scan -o json").exits(1);
    let workload = |name: &str| {
        [
            format!(
                r#"deployment/shop-{name} spec.template.metadata.annotations["checksum/secret"] checksum proposed"#
            ),
            format!(
                "deployment/shop-{name} spec.template.spec.containers[name=app].env[name=SEED].value generated proposed"
            ),
        ]
    };
    let mut expected = [workload("web"), workload("worker")].concat();
    expected.extend(
        ["password", "tls.crt", "tls.key", "url"].map(|key| format!("secret/shop-web data.{key} generated proposed")),
    );
    expected.extend(
        ["secret/shop-worker data.token generated proposed", "secret/shop-worker data.license filled proposed"]
            .map(String::from),
    );
    assert_eq!(fields(&printed.json()), expected);
    assert_says(
        &printed.stdout,
        &["every one of 3 revisions of the Helm release shop", "filled by licensing, and empty in"],
    );
    let password = &ns.get("secret/shop-web")["data"]["password"];
    assert!(
        [REAL, &b64(REAL), password.as_str().unwrap(), &unb64(password)]
            .iter()
            .all(|value| !printed.stdout.contains(value))
    );

    put_in_force(&ns, &ns.holdfast("scan -o yaml").ok().stdout);
    assert_says(&ns.holdfast("scan").ok().stdout, &["protected by protection/scanned", "10 protected"]);
    let before = ns.get("secret/shop-worker")["data"].clone();
    helm(&ns, "helm3", "upgrade");
    assert_eq!(ns.get("secret/shop-worker")["data"], before);
    ns.filler().patch("secret/shop-worker", "licensing", &json!({"data": {"license": b64("renewed")}})).ok();
    assert_eq!(unb64(&ns.get("secret/shop-worker")["data"]["license"]), "renewed");

    let damaged =
        plain_secret().named("sh.helm.release.v1.other.v1").labelled("owner", "helm").labelled("name", "other");
    ns.send("create", &damaged.holding("release", "nonsense")).ok();
    assert_says(&ns.holdfast("scan").exits(1).stdout, &["not known to be safe: secret/sh.helm.release.v1.other.v1"]);
}

#[test]
fn fills_are_found_whichever_way_they_were_deployed_and_filled() {
    let ns = ns();
    let named = |name: &str| plain_secret().named(name);
    let empty = |name: &str| named(name).holding("key", "").holding("own", "a");
    let filled = json!({"data": {"key": b64(REAL)}});
    ns.install_crd(&crd(&ns.group(), "Widget"));
    let widget = custom(&ns.group(), "Widget", "main", json!({"users": [{"name": "a", "key": ""}], "size": 1}));
    let app = deployment("app:1").with(json!({"spec": {"replicas": 1}}));
    let unscaled = workload("Deployment", "autoscaled", pod_spec(json!({})));
    let by_kubectl =
        [empty("last-applied"), empty("by-terraform"), empty("unfilled"), named("changeme").holding("key", "x")];
    ns.send("apply", &list(&[&by_kubectl[..], &[widget, app.clone().named("idle"), app, unscaled]].concat())).ok();
    let string_data = |name: &str| named(name).with(json!({"stringData": {"key": "", "own": "a"}}));
    let labelled = empty("labelled").labelled(PROTECT, "filled");
    ns.apply(&list(&[
        empty("server-side"),
        string_data("string-data"),
        string_data("quiet"),
        named("by-job").labelled("app", "shop"),
        labelled,
    ]))
    .ok();
    // Once these are filled, their applier owns nothing, and leaves managedFields.
    let config_map = |name: &str| named(name).with(json!({"kind": "ConfigMap", "data": {"key": ""}}));
    ns.apply(&list(&[named("bare").holding("key", ""), config_map("bare")])).ok();
    ns.send("create", &list(&[named("unmanaged").holding("key", ""), config_map("unmanaged")])).ok();
    ns.apply_as("our-deployer", &empty("unknown-tool")).ok();

    for name in ["last-applied", "changeme", "server-side", "string-data", "labelled", "unmanaged", "unknown-tool"] {
        ns.filler().patch(&format!("secret/{name}"), "licensing", &filled).ok();
    }
    for target in ["secret/bare", "configmap/bare", "configmap/unmanaged"] {
        ns.filler().patch(target, "licensing", &filled).ok();
    }
    ns.filler().patch("secret/by-terraform", "Terraform", &filled).ok();
    ns.filler().send("apply", &named("by-job").with(filled)).ok();
    ns.filler()
        .patch(
            &format!("widget.{}/main", ns.group()),
            "operator",
            &json!({"spec": {"users": [{"name": "a", "key": REAL}]}}),
        )
        .ok();
    for words in [
        "scale deployment --all --replicas 2",
        "scale deployment/idle --replicas 0",
        "set image deployment/app app=app:2",
        "rollout restart deployment/app",
    ] {
        ns.kubectl(words).ok();
    }

    let mut expected = vec![
        "configmap/bare data.key filled proposed".to_owned(),
        "deployment/app spec.replicas filled proposed".to_owned(),
        "deployment/idle spec.replicas filled proposed".to_owned(),
    ];
    let state = |name| if name == "labelled" { "protected" } else { "proposed" };
    let secrets =
        ["bare", "by-job", "by-terraform", "changeme", "labelled", "last-applied", "server-side", "string-data"];
    expected.extend(secrets.map(|name| format!("secret/{name} data.key filled {}", state(name))));
    expected.push("widget/main spec.users[name=a].key filled proposed".into());
    assert_eq!(fields(&ns.holdfast("scan -o json").exits(1).json()), expected);
    let printed = ns.holdfast("scan --deployer our-*").exits(1).stdout;
    assert_says(&printed, &["secret/unknown-tool", "filled by licensing, in an object that our-deployer manages"]);
    assert!(!printed.contains(REAL) && !printed.contains(&b64(REAL)));

    let protection = ns.holdfast("scan -o yaml").ok().stdout;
    let proposed = documents(&protection);
    assert_eq!(
        items(&proposed[0]["spec"]["objects"]).iter().map(|entry| &entry["protect"]).collect::<Vec<_>>(),
        ["filled"; 11]
    );
    put_in_force(&ns, &protection);
    ns.send("apply", &list(&by_kubectl)).ok();
    ns.apply(&list(&[empty("server-side"), string_data("string-data")])).ok();
    for name in ["last-applied", "changeme", "server-side", "string-data"] {
        assert_eq!(unb64(&ns.get(&format!("secret/{name}"))["data"]["key"]), REAL, "{name}");
    }
}

#[test]
fn what_may_not_be_read_is_named_and_never_passes_for_safe() {
    let ns = ns();
    ns.kubectl("create role reader --verb get,list --resource configmaps,deployments").ok();
    ns.kubectl("create rolebinding reader --role reader --user scanner").ok();
    let printed = wait_for("the role", || {
        Some(ns.holdfast("scan --as scanner").exits(1).stdout).filter(|text| !text.contains("configmaps"))
    });
    assert_says(&printed, &["Not read (forbidden), so not known to be safe:", " secrets,", "protections.holdfast.dev"]);
    assert!(!printed.contains("no field found at risk"), "{printed}");
    let printed = ns.holdfast("scan --as scanner -o yaml").ok();
    [printed.stdout, printed.stderr].iter().for_each(|text| assert_says(text, &["not known to be safe", " secrets,"]));
    assert_says(&SHARED.plane.within("misspelt").holdfast("scan").exits(2).stderr, &["there is no namespace misspelt"]);
}
