//! The reviews that cost the most time and memory, each as large as its limit allows.

use super::{HOLD, Manifest, REAL, Value, b64, blocked_overwrite, custom, json, workload};

pub struct Costly {
    pub name: &'static str,
    pub route: &'static str,
    pub body: String,
    /// Part of the answer.
    pub says: &'static str,
}

/// A list of 1.5 MiB, which is all that etcd stores in one object.
pub fn densest(value: u8) -> String {
    format!("[{}]", joined(196_000, |_| format!(r#"{{"a":{value}}}"#)))
}

fn joined(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

/// An update by a deployer. Each pair is the incoming and the stored text for the string in `object` that names it.
fn update(object: Value, texts: &[(&str, [String; 2])]) -> String {
    let request = json!({"request": {"object": object, "oldObject": object}});
    let mut body = blocked_overwrite(1, 0).with(request).to_string();
    for (name, texts) in texts {
        for text in texts {
            body = body.replacen(&format!("\"{name}\""), text, 1);
        }
    }
    body
}

fn widget(fields: &str) -> Value {
    let spec = json!({"token": "TOKEN", "items": "ITEMS"});
    custom("example.com", "Widget", "main", spec).with(json!({"data": null})).setting("fields", fields)
}

fn update_of_items(object: Value, items: impl Fn(u8) -> String) -> String {
    update(object, &[("TOKEN", ["\"\"".into(), "\"t\"".into()]), ("ITEMS", [items(0), items(1)])])
}

fn secret_of(keys: usize) -> String {
    blocked_overwrite(keys, 0).to_string().replace(&b64(REAL), &b64("a"))
}

fn with_owners(object: Value) -> Value {
    object.with(json!({"metadata": {"managedFields": "OWNERS"}}))
}

fn owner(manager: &str, fields: &str) -> String {
    format!(r#"{{"manager":"{manager}","operation":"Apply","apiVersion":"v1","fieldsV1":{fields}}}"#)
}

/// What etcd can hold.
pub fn stored_objects() -> Vec<Costly> {
    let protect = |name, body, says| Costly { name, route: "/mutate/protect", body, says };
    let keyed = |value| format!("{{{}}}", joined(80_000, |key| format!(r#""{key}":{{"a":{value}}}"#)));
    let owned = joined(80_000, |key| format!(r#""f:{key}":{{".":{{}},"f:a":{{}}}}"#));
    let owners = format!("[{}]", owner("kustomize-controller", &format!(r#"{{"f:spec":{{"f:items":{{{owned}}}}}}}"#)));
    let tracked = update(
        with_owners(widget("spec.items")),
        &[("ITEMS", [keyed(0), keyed(1)]), ("OWNERS", [owners.clone(), owners])],
    );
    vec![
        protect("densest, one field named", update_of_items(widget("spec.token"), densest), "kept spec.token"),
        protect("densest, put back whole", update_of_items(widget("spec"), densest), "kept spec"),
        protect("densest, each item named", update_of_items(widget("spec.items[*].a"), densest), "are too many"),
        protect("densest, with managedFields", tracked, "kept spec.items"),
        protect("a Secret of 60,000 keys", secret_of(60_000), "kept data.key-1"),
    ]
}

/// More than etcd holds, and yet within the limits on a review.
pub fn admissible() -> Vec<Costly> {
    let protect = |name, body, says| Costly { name, route: "/mutate/protect", body, says };
    let only_stored = |text: String| move |side| if side == 1 { text.clone() } else { "0".into() };
    let most_maps = format!(r#"[{}"{}"]"#, r#"{"a":[0]},"#.repeat(499_000), "\\\"".repeat(5 << 20));
    let most_values = format!("[{}]", joined(1_999_000, |_| "0".into()));
    let most_keys = format!("{{{}}}", joined(999_000, |key| format!(r#""{key}":0"#)));
    let items = |value| format!("[{}]", joined(28_000, |_| format!(r#"{{"a":{value},"b":"{}"}}"#, "b".repeat(250))));
    let owners = |count| {
        let list =
            format!("[{}]", joined(count, |index| owner(&format!("m{index}"), r#"{"f:data":{"f:license":{}}}"#)));
        update(with_owners(json!({})), &[("OWNERS", [list.clone(), list])])
    };
    let many_names = joined(22_000, |key| format!("spec.k{key}"));
    let many_keys = |value| format!("{{{}}}", joined(22_000, |key| format!(r#""k{key}":[{{"a":{value}}}]"#)));
    let named_singly =
        update(widget(&many_names).with(json!({"spec": "SPEC"})), &[("SPEC", [many_keys(0), many_keys(1)])]);
    let dotted = widget("spec.*, spec.token").with(json!({"spec": {"a.".repeat(25_000): 1}}));
    let user = json!({"request": {"userInfo": {"groups": vec![""; 1_900_000]}}});
    vec![
        protect("2 million values", update_of_items(widget("spec"), only_stored(most_values)), "kept spec"),
        protect(
            "a map of a million keys",
            update_of_items(widget("spec.items.0"), only_stored(most_keys)),
            "kept spec",
        ),
        protect("499,000 maps in 15 MiB", update_of_items(widget("spec"), only_stored(most_maps)), "kept spec"),
        protect("28,000 items in 15 MiB, each named", update_of_items(widget("spec.items[*].a"), items), "kept spec"),
        protect("22,000 fields, named one by one", named_singly, "kept spec.k0"),
        protect("a dotted key of 50,000 characters", update_of_items(dotted, |_| "0".into()), "kept spec.token"),
        protect("490 managers", owners(490), "kept data.license"),
        protect("7,000 managers", owners(7000), "are too many"),
        protect("a Secret of 100,000 keys", secret_of(100_000), "are too many"),
        protect("1.9 million groups", blocked_overwrite(1, 0).with(user).to_string(), "too many values"),
    ]
}

/// A delete that saves the densest object, and then the create that gets it back. They need a cluster.
pub fn copies() -> Vec<Costly> {
    let kept = widget("spec").setting("on-delete", "keep");
    let review = |request: Value| {
        let request = request.with(json!({"userInfo": {"groups": ["system:masters"]}}));
        let mut review = blocked_overwrite(1, 0).with(json!({"request": request}));
        let absent = if request["operation"] == "DELETE" { "object" } else { "oldObject" };
        review["request"][absent] = Value::Null;
        review.to_string()
    };
    let delete = review(json!({"operation": "DELETE", "oldObject": kept})).replace("\"ITEMS\"", &densest(1));
    let create = review(json!({"operation": "CREATE", "object": kept.setting("ledger", "")}));
    vec![
        Costly { name: "densest, saved as a copy", route: "/mutate/protect", body: delete, says: "saved a copy" },
        Costly { name: "densest, back from its copy", route: "/mutate/protect", body: create, says: "restored" },
    ]
}

/// For the other jobs. They need a cluster to do their work.
pub fn other_routes() -> Vec<Costly> {
    let containers: Vec<Value> = (0..4000)
        .map(|index| json!({"name": format!("c{index}"), "envFrom": [{"secretRef": {"name": format!("e{index}")}}]}))
        .collect();
    let volumes: Vec<Value> = (0..4000)
        .map(|index| json!({"name": format!("v{index}"), "secret": {"secretName": format!("v{index}")}}))
        .collect();
    let mounts: Vec<Value> = (0..4000).map(|index| json!({"name": format!("v{index}")})).collect();
    let spec = json!({"initContainers": containers, "containers": [{"volumeMounts": mounts}], "volumes": volumes});
    let names = |prefix: &str| joined(17_000, |index| format!("secret/{prefix}{index}"));
    let app = workload("Deployment", "app", spec).labelled(HOLD, "enabled").labelled("holdfast.dev/reload", "enabled");
    let app = app.setting("requires", &names("r")).setting("ignore", &names("i")).setting("reload-ignore", &names("i"));
    let mut changed: Value = update(app, &[]).parse().unwrap();
    changed["request"]["object"]["spec"]["template"]["metadata"]["labels"]["new"] = "1".into();

    let ours = |kind, spec| {
        let object = custom("holdfast.dev", kind, "main", spec).with(json!({"apiVersion": "holdfast.dev/v1alpha1"}));
        blocked_overwrite(1, 0).with(json!({"request": {"object": object}})).to_string()
    };
    let resources: Vec<Value> = (0..13_000).map(|index| custom("a.b", "A", &format!("a{index}"), json!(1))).collect();
    let fields: Vec<String> = (0..400).map(|index| format!("data.{index}{}", "a".repeat(60))).collect();
    let entry = |index| json!({"kind": "Secret", "name": format!("s{index}"), "protect": "filled", "fields": fields});
    let protection = ours("Protection", json!({"objects": (0..500).map(entry).collect::<Vec<_>>()}));
    let mut cases = vec![
        Costly { name: "4,000 containers, Hold", route: "/mutate/hold", body: changed.to_string(), says: "JSONPatch" },
        Costly { name: "4,000 containers, Reload", route: "/mutate/reload", body: changed.to_string(), says: ":true" },
        Costly {
            name: "a Deferred of 13,000 resources",
            route: "/validate/deferred",
            body: ours("Deferred", json!({"resources": resources})),
            says: ":true",
        },
        Costly {
            name: "a Protection of 200,000 fields",
            route: "/validate/protection",
            body: protection,
            says: "allowed",
        },
    ];
    // As large as the API server lets a request be.
    let variable = |index| format!(r#"{{"valueFrom":{{"secretKeyRef":{{"name":"s{index}","key":"k"}}}}}}"#);
    let spec = json!({"containers": [{"env": "ITEMS"}]});
    let app = workload("Deployment", "app", spec).labelled(HOLD, "enabled").labelled("holdfast.dev/reload", "enabled");
    let variables = update(app, &[("ITEMS", [50_000, 25_000].map(|count| format!("[{}]", joined(count, variable))))]);
    for (name, route) in [("50,000 variables, Hold", "/mutate/hold"), ("50,000 variables, Reload", "/mutate/reload")] {
        cases.push(Costly { name, route, body: variables.clone(), says: ":true" });
    }
    for (name, kind, list, route) in [
        ("densest, as a Deferred", "Deferred", "resources", "/validate/deferred"),
        ("densest, as a Protection", "Protection", "objects", "/validate/protection"),
    ] {
        let body = ours(kind, json!({list: "ITEMS"})).replace("\"ITEMS\"", &densest(0));
        cases.push(Costly { name, route, body, says: ":false" });
    }
    cases
}
