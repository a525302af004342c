//! A kind of object, and where the API serves it.

use std::borrow::Cow;

use kube::core::{ApiResource, GroupVersionKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub name: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

const fn built_in(api_version: &'static str, name: &'static str, plural: &'static str, namespaced: bool) -> Kind {
    Kind {
        api_version: Cow::Borrowed(api_version),
        name: Cow::Borrowed(name),
        plural: Cow::Borrowed(plural),
        namespaced,
    }
}

impl Kind {
    pub const SECRET: Self = built_in("v1", "Secret", "secrets", true);
    pub const CONFIG_MAP: Self = built_in("v1", "ConfigMap", "configmaps", true);
    pub const POD: Self = built_in("v1", "Pod", "pods", true);
    pub const EVENT: Self = built_in("v1", "Event", "events", true);
    pub const SERVICE_ACCOUNT: Self = built_in("v1", "ServiceAccount", "serviceaccounts", true);
    pub const NAMESPACE: Self = built_in("v1", "Namespace", "namespaces", false);
    pub const DEPLOYMENT: Self = built_in("apps/v1", "Deployment", "deployments", true);
    pub const STATEFUL_SET: Self = built_in("apps/v1", "StatefulSet", "statefulsets", true);
    pub const DAEMON_SET: Self = built_in("apps/v1", "DaemonSet", "daemonsets", true);
    pub const JOB: Self = built_in("batch/v1", "Job", "jobs", true);
    pub const CRON_JOB: Self = built_in("batch/v1", "CronJob", "cronjobs", true);
    pub const REPLICA_SET: Self = built_in("apps/v1", "ReplicaSet", "replicasets", true);
    pub const SERVICE: Self = built_in("v1", "Service", "services", true);
    pub const ENDPOINT_SLICE: Self = built_in("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true);
    pub const ACCESS_REVIEW: Self =
        built_in("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", false);
    pub const SELF_ACCESS_REVIEW: Self =
        built_in("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false);
    pub const PROTECTION: Self = built_in("holdfast.dev/v1alpha1", "Protection", "protections", true);
    pub const CRD: Self =
        built_in("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false);
    pub const DEFERRED: Self = built_in("holdfast.dev/v1alpha1", "Deferred", "deferreds", true);
    pub const MUTATING_WEBHOOKS: Self = built_in(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
        false,
    );
    pub const VALIDATING_WEBHOOKS: Self = built_in(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
        false,
    );

    pub const PROTECT_CONFIGURATION: (Self, &str) = (Self::MUTATING_WEBHOOKS, "holdfast");
    // These ship empty, and holdfast fills them for the objects that Protections name.
    pub const ASSIGNED_CREATE: (Self, &str) = (Self::MUTATING_WEBHOOKS, "holdfast-assigned-create");
    pub const ASSIGNED_UPDATE: (Self, &str) = (Self::MUTATING_WEBHOOKS, "holdfast-assigned-update");
    pub const ASSIGNED_UPDATE_CHECK: (Self, &str) = (Self::VALIDATING_WEBHOOKS, "holdfast-assigned-update");
    pub const ASSIGNED_DELETE: (Self, &str) = (Self::VALIDATING_WEBHOOKS, "holdfast-assigned-delete");
    pub const ASSIGNED_RELOAD: (Self, &str) = (Self::MUTATING_WEBHOOKS, "holdfast-reload-assigned");

    /// The shipped webhook configurations. The API server runs mutating ones in name order: Protect, Hold, Reload.
    pub const OUR_CONFIGURATIONS: [(Self, &str); 11] = [
        Self::PROTECT_CONFIGURATION,
        (Self::VALIDATING_WEBHOOKS, "holdfast"),
        (Self::MUTATING_WEBHOOKS, "holdfast-hold"),
        (Self::VALIDATING_WEBHOOKS, "holdfast-deferred"),
        (Self::MUTATING_WEBHOOKS, "holdfast-reload"),
        (Self::MUTATING_WEBHOOKS, "holdfast-protection"),
        Self::ASSIGNED_CREATE,
        Self::ASSIGNED_UPDATE,
        Self::ASSIGNED_UPDATE_CHECK,
        Self::ASSIGNED_DELETE,
        Self::ASSIGNED_RELOAD,
    ];

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }
}

pub fn guess_plural(kind: &str) -> String {
    // kube looks at the last two letters, and panics on a kind that has only one.
    if kind.len() < 2 {
        return format!("{}s", kind.to_lowercase());
    }
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural
}
