//! The `kind` and `group` of an entry. They are read without asking a cluster, so an entry may come before its CRD.

use std::fmt;

use crate::base::text::quoted;
use crate::fields::pattern::Shape;

const RBAC: &str = "rbac.authorization.k8s.io";

/// Kind, group and resource. Without a `group` these win over a custom kind of the same name, as in kubectl.
const BUILT_IN: &[(&str, &str, &str)] = &[
    ("Secret", "", "secrets"),
    ("ConfigMap", "", "configmaps"),
    ("Service", "", "services"),
    ("ServiceAccount", "", "serviceaccounts"),
    ("PersistentVolumeClaim", "", "persistentvolumeclaims"),
    ("ResourceQuota", "", "resourcequotas"),
    ("LimitRange", "", "limitranges"),
    ("PodTemplate", "", "podtemplates"),
    ("ReplicationController", "", "replicationcontrollers"),
    ("Deployment", "apps", "deployments"),
    ("StatefulSet", "apps", "statefulsets"),
    ("DaemonSet", "apps", "daemonsets"),
    ("Job", "batch", "jobs"),
    ("CronJob", "batch", "cronjobs"),
    ("HorizontalPodAutoscaler", "autoscaling", "horizontalpodautoscalers"),
    ("Ingress", "networking.k8s.io", "ingresses"),
    ("NetworkPolicy", "networking.k8s.io", "networkpolicies"),
    ("PodDisruptionBudget", "policy", "poddisruptionbudgets"),
    ("Role", RBAC, "roles"),
    ("RoleBinding", RBAC, "rolebindings"),
];

const BY_CONTROLLERS: &str =
    "controllers must be able to write it while holdfast is down; name the object that it comes from";
const CLUSTER_WIDE: &str = "it belongs to no namespace; label it with holdfast.dev/protect instead";
const NEVER_REVIEWED: &str = "the API server calls no webhook for it";

/// Kind, group, and why no entry may name it.
const REFUSED: &[(&str, &str, &str)] = &[
    ("Pod", "", BY_CONTROLLERS),
    ("Endpoints", "", BY_CONTROLLERS),
    ("Event", "", BY_CONTROLLERS),
    ("Event", "events.k8s.io", BY_CONTROLLERS),
    ("ReplicaSet", "apps", BY_CONTROLLERS),
    ("ControllerRevision", "apps", BY_CONTROLLERS),
    ("EndpointSlice", "discovery.k8s.io", BY_CONTROLLERS),
    ("Lease", "coordination.k8s.io", BY_CONTROLLERS),
    ("Protection", "holdfast.dev", "it could then block its own repair"),
    ("Namespace", "", CLUSTER_WIDE),
    ("Node", "", CLUSTER_WIDE),
    ("PersistentVolume", "", CLUSTER_WIDE),
    ("ClusterRole", RBAC, CLUSTER_WIDE),
    ("ClusterRoleBinding", RBAC, CLUSTER_WIDE),
    ("StorageClass", "storage.k8s.io", CLUSTER_WIDE),
    ("CustomResourceDefinition", "apiextensions.k8s.io", CLUSTER_WIDE),
    ("APIService", "apiregistration.k8s.io", CLUSTER_WIDE),
    ("MutatingWebhookConfiguration", "admissionregistration.k8s.io", NEVER_REVIEWED),
    ("ValidatingWebhookConfiguration", "admissionregistration.k8s.io", NEVER_REVIEWED),
];

/// The kind that an entry names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub kind: String,
    /// `None` for a custom kind in whichever group has it.
    pub group: Option<String>,
    /// Known for the built-in kinds.
    pub resource: Option<&'static str>,
}

impl Target {
    /// The error has the key at fault, and the reason.
    pub(super) fn parse(kind: &str, group: Option<&str>) -> Result<Self, (&'static str, String)> {
        let is_word = kind.starts_with(|c: char| c.is_ascii_alphabetic())
            && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !is_word || kind.len() > 63 {
            return Err(("kind", format!("{} is no kind; write it as a manifest does, such as Secret", quoted(kind))));
        }
        let group = group.map(|group| if group == "core" { "" } else { group });
        let is_group =
            |text: &&str| text.len() <= 253 && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
        if let Some(text) = group.filter(|text| !is_group(text)) {
            return Err((
                "group",
                format!("{} is no API group; give it without a version, such as apps", quoted(text)),
            ));
        }
        // A custom group has a dot in it, so any other was meant for the built-in kind.
        let may_be = |known: &str| group.is_none_or(|group| group == known || !group.contains('.'));
        let is_named = |name: &str| name.eq_ignore_ascii_case(kind);
        if let Some((kind, _, why)) = REFUSED.iter().find(|(name, group, _)| is_named(name) && may_be(group)) {
            return Err(("kind", format!("a Protection cannot cover the kind {kind}: {why}")));
        }
        match BUILT_IN.iter().find(|(name, group, resource)| (is_named(name) || is_named(resource)) && may_be(group)) {
            Some((name, ..)) if !is_named(name) => {
                Err(("kind", format!("{} is no kind; did you mean {name}?", quoted(kind))))
            }
            Some((name, known, _)) if group.is_some_and(|group| group != *known) => {
                Err(("group", format!("the group of {name} is {}; it can be left out", quoted(known))))
            }
            Some((name, group, resource)) => {
                Ok(Self { kind: (*name).into(), group: Some((*group).into()), resource: Some(resource) })
            }
            None => Ok(Self { kind: kind.into(), group: group.map(Into::into), resource: None }),
        }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group.as_ref().is_none_or(|own| own == group)
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        self.kind == other.kind && (self.group.is_none() || other.group.is_none() || self.group == other.group)
    }

    pub fn shape(&self) -> Shape {
        match self.resource {
            Some("secrets") => Shape::Secret,
            Some("configmaps") => Shape::ConfigMap,
            _ => Shape::Other,
        }
    }

    /// Whether Reload can restart its Pods.
    pub fn can_roll(&self) -> bool {
        matches!(self.resource, Some("deployments" | "statefulsets" | "daemonsets"))
    }

    /// Whether its objects may be called what a DNS name may not, such as `system:reader`.
    pub(super) fn has_free_names(&self) -> bool {
        matches!(self.resource, Some("roles" | "rolebindings" | "poddisruptionbudgets"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.group, self.resource) {
            (Some(group), None) if !group.is_empty() => write!(out, "{}.{group}", self.kind),
            _ => out.write_str(&self.kind),
        }
    }
}
