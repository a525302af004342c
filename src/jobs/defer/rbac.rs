//! The account that applies a Deferred, the narrowest rights for it, and the fixes when either is missing.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;

use super::select::Definitions;
use super::wrap::SYNC_WAVE;
use crate::base::json::{Value, json};
use crate::base::kind::{Kind, built_in, guess_plural};
use crate::base::object::{self, Object};
use crate::cluster::{Error, impersonating};

/// The only account that holdfast may impersonate, and the field manager of what it applies.
pub const ACCOUNT: &str = "holdfast-deferred";
/// To apply a resource, and to notice its drift.
pub const VERBS: [&str; 4] = ["create", "patch", "get", "watch"];

/// A client that acts as the account of `namespace`.
pub fn account_in(namespace: &str, client: &Client) -> Result<Client, Error> {
    impersonating(client, &format!("system:serviceaccount:{namespace}:{ACCOUNT}"))
}

/// What only a CRD can tell: the user's word, or else the CRD in the stream, or else a guess.
pub struct Hints<'a> {
    pub plurals: &'a [(String, String)],
    pub cluster_scoped: &'a [String],
    pub definitions: &'a Definitions<'a>,
}

impl Hints<'_> {
    pub fn is_cluster_scoped(&self, resource: &Value) -> bool {
        self.cluster_scoped.iter().any(|hint| hint.eq_ignore_ascii_case(resource.kind()))
            || self.crd_of(resource)["spec"]["scope"] == "Cluster"
            || built_in(resource.group(), resource.kind()).is_some_and(|kind| !kind.namespaced)
    }

    pub fn crd_of(&self, resource: &Value) -> &Value {
        self.definitions.get(&(resource.group(), resource.kind())).copied().unwrap_or(&Value::Null)
    }

    fn plural(&self, resource: &Value) -> String {
        let hinted = self.plurals.iter().find(|(kind, _)| kind.eq_ignore_ascii_case(resource.kind()));
        let known =
            hinted.map(|(_, plural)| plural.as_str()).or(self.crd_of(resource)["spec"]["names"]["plural"].as_str());
        let known = known.or(built_in(resource.group(), resource.kind()).map(|kind| &*kind.plural));
        known.map_or_else(|| guess_plural(resource.kind()), String::from)
    }
}

/// The account for `deferreds`, which are all in `namespace`. That is empty if it is not known.
pub fn account(namespace: &str, deferreds: &[&Value]) -> Value {
    let metadata = metadata(ACCOUNT, namespace, deferreds);
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "automountServiceAccountToken": false})
}

/// A Role for exactly the resources in `deferreds`, and its binding. A ClusterRole too, if any is cluster-scoped.
pub fn access(namespace: &str, deferreds: &[&Value], hints: &Hints<'_>) -> Result<Vec<Value>, String> {
    let (cluster_wide, local): (Vec<&Value>, Vec<&Value>) =
        deferreds.iter().partition(|deferred| hints.is_cluster_scoped(resource_in(deferred)));
    if let Some(deferred) = cluster_wide.first().filter(|_| namespace.is_empty()) {
        let kind = resource_in(deferred).kind();
        return Err(format!("the binding for the cluster-scoped {kind} must name the account's namespace; pass -n"));
    }
    let mut subject = json!({"kind": "ServiceAccount", "name": ACCOUNT});
    if !namespace.is_empty() {
        object::set(&mut subject, &["namespace"], namespace.into());
    }
    let scopes = [
        ("Role", local, ACCOUNT.into(), namespace),
        ("ClusterRole", cluster_wide, format!("{ACCOUNT}-{namespace}"), ""),
    ];
    let mut objects = Vec::new();
    for (kind, deferreds, prefix, namespace) in scopes {
        // No two streams share a Deferred, so they do not overwrite each other's roles either.
        let Some(first) = deferreds.iter().map(|deferred| deferred.name()).min() else { continue };
        let (name, api_version) = (format!("{prefix}-{first}"), "rbac.authorization.k8s.io/v1");
        let metadata = metadata(&name, namespace, &deferreds);
        let reference = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
        objects.extend([
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules(&deferreds, hints)}),
            json!({"apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata, "roleRef": reference, "subjects": [subject]}),
        ]);
    }
    Ok(objects)
}

fn resource_in(deferred: &Value) -> &Value {
    &deferred["spec"]["resources"][0]
}

/// A server-side apply has the name in its URL, so even `create` can be limited to it.
fn rules(deferreds: &[&Value], hints: &Hints<'_>) -> Vec<Value> {
    let mut names = BTreeMap::<_, BTreeSet<&str>>::new();
    for resource in deferreds.iter().map(|deferred| resource_in(deferred)) {
        names.entry((resource.group(), hints.plural(resource))).or_default().insert(resource.name());
    }
    let rule = |((group, plural), names)| json!({"apiGroups": [group], "resources": [plural], "resourceNames": names, "verbs": VERBS});
    names.into_iter().map(rule).collect()
}

/// In a sync wave that is no later than any of the Deferreds'.
fn metadata(name: &str, namespace: &str, deferreds: &[&Value]) -> Value {
    let mut metadata = json!({"name": name});
    if !namespace.is_empty() {
        object::set(&mut metadata, &["namespace"], namespace.into());
    }
    let wave_of = |deferred: &&Value| deferred.annotation(SYNC_WAVE).and_then(|wave| wave.trim().parse::<i64>().ok());
    if let Some(wave) = deferreds.iter().map(|one| wave_of(one).unwrap_or_default()).min().filter(|wave| *wave != 0) {
        object::set(&mut metadata, &["annotations", SYNC_WAVE], wave.to_string().into());
    }
    metadata
}

pub fn missing_account(namespace: &str) -> String {
    format!(
        "the ServiceAccount {ACCOUNT} does not exist. Create it with its Role (holdfast defer --rbac prints both), or run: kubectl -n {namespace} create serviceaccount {ACCOUNT}"
    )
}

/// `None` unless RBAC refused the account. A webhook's refusal is a 403 as well.
pub fn missing_right(error: &Error, kind: &Kind, namespace: &str, verbs: &str) -> Option<String> {
    let resource = format!("{}.{}", kind.plural, kind.group());
    let (resource, role) = (resource.trim_end_matches('.'), if kind.namespaced { "role" } else { "clusterrole" });
    let name = format!(
        "{ACCOUNT}-{}-{resource}{}",
        verbs.replace(',', "-"),
        if kind.namespaced { String::new() } else { format!("-{namespace}") }
    );
    let by_rbac = error.is_forbidden() && error.message.contains(&format!(":{ACCOUNT}\" cannot "));
    by_rbac.then(|| {
        format!(
            "the ServiceAccount {ACCOUNT} is forbidden to {verbs} {resource}. Grant that in a Role (holdfast defer --rbac prints one), or run: \
             kubectl -n {namespace} create {role} {name} --verb {verbs} --resource {resource} && \
             kubectl -n {namespace} create {role}binding {name} --{role} {name} --serviceaccount {namespace}:{ACCOUNT}"
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn plurals_follow_english() {
        let plurals = ["Widget", "Gateway", "Policy", "Prometheus", "Elasticsearch", "Y"].map(super::guess_plural);
        assert_eq!(plurals, ["widgets", "gateways", "policies", "prometheuses", "elasticsearches", "ys"]);
    }
}
