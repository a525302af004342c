//! A kind of object, where the API serves it, and the one table of the kinds that are known without asking a cluster.

use std::borrow::Cow;

use kube::core::{ApiResource, GroupVersionKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub name: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

const fn known(api_version: &'static str, name: &'static str, plural: &'static str, namespaced: bool) -> Kind {
    Kind {
        api_version: Cow::Borrowed(api_version),
        name: Cow::Borrowed(name),
        plural: Cow::Borrowed(plural),
        namespaced,
    }
}

impl Kind {
    pub const SECRET: Self = known("v1", "Secret", "secrets", true);
    pub const CONFIG_MAP: Self = known("v1", "ConfigMap", "configmaps", true);
    pub const POD: Self = known("v1", "Pod", "pods", true);
    pub const EVENT: Self = known("v1", "Event", "events", true);
    pub const SERVICE_ACCOUNT: Self = known("v1", "ServiceAccount", "serviceaccounts", true);
    pub const NAMESPACE: Self = known("v1", "Namespace", "namespaces", false);
    pub const DEPLOYMENT: Self = known("apps/v1", "Deployment", "deployments", true);
    pub const STATEFUL_SET: Self = known("apps/v1", "StatefulSet", "statefulsets", true);
    pub const DAEMON_SET: Self = known("apps/v1", "DaemonSet", "daemonsets", true);
    pub const JOB: Self = known("batch/v1", "Job", "jobs", true);
    pub const CRON_JOB: Self = known("batch/v1", "CronJob", "cronjobs", true);
    pub const REPLICA_SET: Self = known("apps/v1", "ReplicaSet", "replicasets", true);
    pub const SERVICE: Self = known("v1", "Service", "services", true);
    pub const ENDPOINT_SLICE: Self = known("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true);
    pub const ACCESS_REVIEW: Self =
        known("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", false);
    pub const SELF_ACCESS_REVIEW: Self =
        known("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false);
    pub const PROTECTION: Self = known("holdfast.dev/v1alpha1", "Protection", "protections", true);
    pub const CRD: Self =
        known("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false);
    pub const DEFERRED: Self = known("holdfast.dev/v1alpha1", "Deferred", "deferreds", true);
    pub const MUTATING_WEBHOOKS: Self = known(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
        false,
    );
    pub const VALIDATING_WEBHOOKS: Self = known(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
        false,
    );

    /// Those whose Pods are replaced when their template changes.
    pub const ROLLING: [Self; 3] = [Self::DEPLOYMENT, Self::STATEFUL_SET, Self::DAEMON_SET];

    pub fn can_roll(&self) -> bool {
        Self::ROLLING.iter().any(|rolling| rolling.is(self.group(), &self.name))
    }

    /// Whether its objects may be called what a DNS name may not, such as `system:reader`.
    pub fn has_free_names(&self) -> bool {
        const GROUPS: [&str; 4] = ["rbac.authorization.k8s.io", "policy", "certificates.k8s.io", "events.k8s.io"];
        GROUPS.contains(&self.group()) || *self == Self::EVENT
    }

    /// In any version.
    pub fn is(&self, group: &str, name: &str) -> bool {
        self.name == name && self.group() == group
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }
}

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const STORAGE: &str = "storage.k8s.io/v1";

/// The built-in kinds that manifests hold: first the namespaced ones, then the cluster-scoped.
pub static BUILT_IN: &[Kind] = &[
    Kind::SECRET,
    Kind::CONFIG_MAP,
    Kind::POD,
    Kind::EVENT,
    Kind::SERVICE,
    Kind::SERVICE_ACCOUNT,
    known("v1", "Endpoints", "endpoints", true),
    known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true),
    known("v1", "ResourceQuota", "resourcequotas", true),
    known("v1", "LimitRange", "limitranges", true),
    known("v1", "PodTemplate", "podtemplates", true),
    known("v1", "ReplicationController", "replicationcontrollers", true),
    Kind::DEPLOYMENT,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::REPLICA_SET,
    Kind::JOB,
    Kind::CRON_JOB,
    Kind::ENDPOINT_SLICE,
    known("apps/v1", "ControllerRevision", "controllerrevisions", true),
    known("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true),
    known("coordination.k8s.io/v1", "Lease", "leases", true),
    known("events.k8s.io/v1", "Event", "events", true),
    known("networking.k8s.io/v1", "Ingress", "ingresses", true),
    known("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", true),
    known("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true),
    known(RBAC, "Role", "roles", true),
    known(RBAC, "RoleBinding", "rolebindings", true),
    Kind::NAMESPACE,
    Kind::CRD,
    Kind::MUTATING_WEBHOOKS,
    Kind::VALIDATING_WEBHOOKS,
    known("v1", "Node", "nodes", false),
    known("v1", "PersistentVolume", "persistentvolumes", false),
    known(RBAC, "ClusterRole", "clusterroles", false),
    known(RBAC, "ClusterRoleBinding", "clusterrolebindings", false),
    known(ADMISSION, "MutatingAdmissionPolicy", "mutatingadmissionpolicies", false),
    known(ADMISSION, "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings", false),
    known(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", false),
    known(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", false),
    known("apiregistration.k8s.io/v1", "APIService", "apiservices", false),
    known("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests", false),
    known("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "flowschemas", false),
    known("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration", "prioritylevelconfigurations", false),
    known("networking.k8s.io/v1", "IngressClass", "ingressclasses", false),
    known("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs", false),
    known("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false),
    known("policy/v1beta1", "PodSecurityPolicy", "podsecuritypolicies", false),
    known("resource.k8s.io/v1", "DeviceClass", "deviceclasses", false),
    known("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", false),
    known(STORAGE, "CSIDriver", "csidrivers", false),
    known(STORAGE, "CSINode", "csinodes", false),
    known(STORAGE, "StorageClass", "storageclasses", false),
    known(STORAGE, "VolumeAttachment", "volumeattachments", false),
    known(STORAGE, "VolumeAttributesClass", "volumeattributesclasses", false),
];

pub fn built_in(group: &str, name: &str) -> Option<&'static Kind> {
    BUILT_IN.iter().find(|kind| kind.is(group, name))
}

/// Whether every cluster serves this group. Some groups under k8s.io, such as the Gateway API's, come from CRDs.
pub fn is_built_in_group(group: &str) -> bool {
    const NOT_IN_MANIFESTS: [&str; 4] =
        ["authentication.k8s.io", "authorization.k8s.io", "internal.apiserver.k8s.io", "storagemigration.k8s.io"];
    // A CRD's group must have a dot.
    !group.contains('.') || NOT_IN_MANIFESTS.contains(&group) || BUILT_IN.iter().any(|kind| kind.group() == group)
}

/// Whether the API server takes this as a name of some kind. Most kinds ask for more.
pub fn is_possible_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

pub fn guess_plural(kind: &str) -> String {
    // kube looks at the last two letters, and panics on a kind that has only one.
    if kind.len() < 2 {
        return format!("{}s", kind.to_lowercase());
    }
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural
}
