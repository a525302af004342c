use super::consumers::{Credential, consumers};
use super::kstatus::{Progress, progress};
use super::*;
use crate::base::json::{Value, json};
use crate::settings::requirement::RequiredKind;
use crate::settings::stamp::{self, Stamp};

fn object(api_version: &str, kind: &str, spec: Value, mut status: Value) -> Value {
    status["observedGeneration"] = status.get("observedGeneration").cloned().unwrap_or(2.into());
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "generation": 2}, "spec": spec, "status": status})
}

fn condition(name: &str, status: &str, reason: &str) -> Value {
    json!({"conditions": [{"type": name, "status": status, "reason": reason}]})
}

#[test]
fn each_kind_is_judged_by_its_own_rules() {
    let counts = |total, updated, ready| json!({"replicas": total, "updatedReplicas": updated, "readyReplicas": ready, "availableReplicas": ready});
    let apps = |kind, spec, status| object("apps/v1", kind, spec, status);
    let bare = |api_version, kind, status| object(api_version, kind, json!({}), status);
    let crashing = json!({"phase": "Running", "containerStatuses": [{"name": "c", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let cases = [
        (apps("Deployment", json!({"replicas": 2}), counts(2, 2, 2)), "current"),
        (apps("Deployment", json!({"replicas": 2}), counts(3, 2, 2)), "wait: 1 more Pods"),
        (apps("Deployment", json!({"replicas": 2}), counts(2, 2, 1)), "wait: 1 of 2 Pods ready"),
        (apps("Deployment", json!({"paused": true}), counts(1, 0, 1)), "wait: paused"),
        (
            apps("Deployment", json!({"replicas": 0}), json!({"observedGeneration": null})),
            "wait: its controller has not seen",
        ),
        (
            bare("apps/v1", "Deployment", condition("Progressing", "False", "ProgressDeadlineExceeded")),
            "failed: ProgressDeadlineExceeded",
        ),
        (
            apps("StatefulSet", json!({"updateStrategy": {"type": "OnDelete"}}), counts(1, 0, 1)),
            "wait: 0 of 1 Pods updated; with OnDelete",
        ),
        (
            apps(
                "StatefulSet",
                json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}}),
                counts(3, 1, 3),
            ),
            "current",
        ),
        (
            apps(
                "StatefulSet",
                json!({"minReadySeconds": 9}),
                json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1}),
            ),
            "wait: 0 of 1 Pods available",
        ),
        (apps("StatefulSet", json!({"minReadySeconds": 9}), counts(1, 1, 1)), "current"),
        (
            bare("apps/v1", "DaemonSet", json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 1})),
            "wait: 1 of 2 Pods updated",
        ),
        (bare("apps/v1", "ReplicaSet", condition("ReplicaFailure", "True", "FailedCreate")), "wait: FailedCreate"),
        (bare("batch/v1", "Job", json!({"active": 1})), "wait: not complete: 1 active"),
        (bare("batch/v1", "Job", condition("Complete", "True", "")), "current"),
        (bare("batch/v1", "Job", condition("Failed", "True", "BackoffLimitExceeded")), "failed: BackoffLimitExceeded"),
        (bare("v1", "Pod", json!({"phase": "Failed"})), "failed: the Pod failed"),
        (bare("v1", "Pod", crashing), "failed: container c: CrashLoopBackOff"),
        (bare("v1", "PersistentVolumeClaim", json!({"phase": "Pending"})), "wait: not bound"),
        (
            bare(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                condition("NamesAccepted", "False", "Conflict"),
            ),
            "failed: Conflict",
        ),
        (bare("v1", "Secret", json!({})), "current"),
        (bare("x.y/v1", "Widget", condition("Ready", "Unknown", "")), "wait: Ready is Unknown"),
        (bare("x.y/v1", "Widget", condition("Stalled", "True", "Broken")), "failed: Broken"),
        (bare("x.y/v1", "Widget", json!({"observedGeneration": -1})), "wait: its controller has not seen"),
    ];
    for (object, expected) in cases {
        let verdict = match progress(&object) {
            Progress::Current => "current".into(),
            Progress::Pending(why) => format!("wait: {why}"),
            Progress::Failed(why) => format!("failed: {why}"),
        };
        assert!(verdict.starts_with(expected), "{verdict} for {object}");
    }
}

#[test]
fn a_sidecar_makes_its_deployment_a_consumer_and_a_pull_secret_does_not() {
    let stored = json!({"metadata": {"name": "key"}});
    let credential = [Credential::new(RequiredKind::Secret, &stored)];
    let owner = json!([{"kind": "ReplicaSet", "name": "a-123", "controller": true}]);
    let pod =
        |spec| json!({"metadata": {"labels": {"pod-template-hash": "123"}, "ownerReferences": owner}, "spec": spec});
    let workloads = [object("apps/v1", "Deployment", json!({}), json!({}))];
    let with_sidecar = pod(json!({"containers": [{"envFrom": [{"secretRef": {"name": "key", "optional": true}}]}]}));
    assert_eq!(
        consumers(&credential, &workloads, &[with_sidecar]),
        [Consumer {
            kind: "Deployment".into(),
            name: "a".into(),
            action: Action::Restart(vec![Stamp::of(RequiredKind::Secret, &stored)])
        }]
    );
    assert_eq!(consumers(&credential, &workloads, &[pod(json!({"imagePullSecrets": [{"name": "key"}]}))]), []);
}

#[test]
fn the_stamp_of_a_long_name_is_a_valid_annotation() {
    let patch = stamp::patch([&Stamp::of(RequiredKind::ConfigMap, &json!({"metadata": {"name": "n".repeat(253)}}))]);
    let key = patch["spec"]["template"]["metadata"]["annotations"].as_object().unwrap().keys().next().unwrap();
    assert_eq!(key.strip_prefix("rollout.holdfast.dev/").unwrap().len(), 63);
}
