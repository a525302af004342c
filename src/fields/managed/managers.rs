//! The tools that holdfast knows: by their field managers, or by the marks that they leave.

use wildmatch::WildMatch;

use crate::base::json::Value;
use crate::base::object::Object;
use Tool::{Deploys, Mirrors, RunOnPurpose};

pub const CLIENT_SIDE_APPLY: &str = "kubectl-client-side-apply";
/// What `holdfast unlock` and `holdfast restore` write as. A person runs them, so they are hand edits.
pub const UNLOCK_MANAGER: &str = "holdfast-unlock";
pub const RESTORE_MANAGER: &str = "holdfast-restore";

/// Secrets controllers need no row: they name themselves as the object's controller.
enum Tool {
    /// Applies manifests again and again, as one of these field managers.
    Deploys(&'static [&'static str]),
    /// Writes once, because a person has asked for it: a backup tool, or a command line.
    RunOnPurpose(&'static [&'static str]),
    /// Copies an object, labels and all, and gives the mirror this annotation or label.
    Mirrors(&'static str),
}

/// One row for each tool. A final `*` stands for any ending, and the first match wins.
const TOOLS: &[Tool] = &[
    Deploys(&["kubectl", CLIENT_SIDE_APPLY, "kubectl-last-applied", "kubectl-replace"]),
    Deploys(&["kustomize-controller"]),
    Deploys(&["helm-controller"]),
    Deploys(&["helm*"]),
    Deploys(&["argocd-controller", "argocd-application-controller"]),
    Deploys(&["argocd-applicationset-controller"]),
    Deploys(&["kubit-applier"]),
    Deploys(&["kapp"]),
    Deploys(&["kluctl"]),
    Deploys(&["tanka"]),
    Deploys(&["werf*"]),
    Deploys(&["fleetagent"]),
    Deploys(&["zarf"]),
    Deploys(&["Terraform", "HashiCorp"]),
    Deploys(&["terraform-provider-helm*"]),
    Deploys(&["pulumi-kubernetes*", "pulumi-resource-kubernetes"]),
    Deploys(&["configsync.gke.io"]),
    Deploys(&["anax"]),
    Deploys(&["provider-kubernetes/*", "crossplane-kubernetes-provider"]),
    Deploys(&["holdfast-deferred"]),
    RunOnPurpose(&["velero-server", "velero"]),
    // Rancher's.
    RunOnPurpose(&["backup-restore-operator"]),
    RunOnPurpose(&["flux"]),
    // The command, and the server that it and the web page go through. A sync is the controller's.
    RunOnPurpose(&["argocd", "argocd-server"]),
    RunOnPurpose(&[UNLOCK_MANAGER, RESTORE_MANAGER]),
    Mirrors("replicator.v1.mittwald.de/replicated-from-version"),
    Mirrors("reflector.v1.k8s.emberstack.com/reflected-version"),
    Mirrors("kubed.appscode.com/origin"),
    Mirrors("clustersecret.io/last-sync"),
    Mirrors("generate.kyverno.io/source-uid"),
    Mirrors("hnc.x-k8s.io/inherited-from"),
];

/// What client libraries and project templates call a program whose author gave it no name.
const LIBRARIES: &[&str] = &[
    "OpenAPI-Generator",
    "Swagger-Codegen",
    "Go-http-client",
    "manager",
    "main",
    "node-fetch",
    "node",
    "undici",
    "axios",
    "Deno",
    "Bun",
    "python",
    "python-requests",
    "python-urllib",
    "python-urllib3",
    "python-httpx",
    "kopf",
    "kr8s",
    "lightkube",
    "pykube-ng",
    "okhttp",
    "fabric8",
    "fabric8-kubernetes-client",
    "Kubernetes Java Client",
    "Java-http-client",
    "Apache-HttpClient",
    "KubernetesClient",
    "Ruby",
    "rest-client",
    "curl",
    "Wget",
    "Mozilla",
    "unknown",
];

/// What a field manager's name tells about who is writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager<'a> {
    /// A built-in deploy tool, by the first of its names.
    Tool(&'static str),
    /// A tool that is run on purpose, or any verb of kubectl that takes no whole manifest, such as `edit` or `patch`.
    Hand,
    /// A name that many unrelated programs share.
    Library(&'a str),
    Program(&'a str),
    Unnamed,
}

impl<'a> Manager<'a> {
    pub fn of(name: &'a str) -> Self {
        let matches = |known: &&str| known.strip_suffix('*').map_or(*known == name, |start| name.starts_with(start));
        let first_name = |tool: &Tool| match tool {
            Deploys(names) if names.iter().any(matches) => names.first().copied(),
            _ => None,
        };
        if name.is_empty() {
            Self::Unnamed
        } else if let Some(first) = TOOLS.iter().find_map(first_name) {
            Self::Tool(first)
        } else if (is_kubectl(name) && name != "kubectl-create") || is_run_on_purpose(name) {
            Self::Hand
        } else if LIBRARIES.iter().any(|library| library.eq_ignore_ascii_case(name)) {
            Self::Library(name)
        } else {
            Self::Program(name)
        }
    }

    /// Whether the name alone says who it is, whoever runs it.
    pub fn names_its_author(self) -> bool {
        matches!(self, Self::Tool(_) | Self::Program(_))
    }
}

#[derive(Debug, Default)]
pub struct Deployers {
    extra: Vec<WildMatch>,
}

impl Deployers {
    /// The known tools, and those that match `patterns`.
    pub fn with(patterns: &[String]) -> Self {
        Self { extra: patterns.iter().map(|pattern| WildMatch::new(pattern.trim())).collect() }
    }

    pub fn include(&self, manager: &str) -> bool {
        matches!(Manager::of(manager), Manager::Tool(_))
            || (!manager.is_empty() && self.extra.iter().any(|pattern| pattern.matches(manager)))
    }

    pub fn include_besides_kubectl(&self, manager: &str) -> bool {
        !is_kubectl(manager) && self.include(manager)
    }
}

pub fn is_kubectl(manager: &str) -> bool {
    manager == "kubectl" || manager.starts_with("kubectl-")
}

pub fn is_kubectl_apply(manager: &str) -> bool {
    manager == "kubectl" || manager == CLIENT_SIDE_APPLY
}

pub fn is_hand_edit(manager: &str) -> bool {
    Manager::of(manager) == Manager::Hand
}

pub fn is_run_on_purpose(manager: &str) -> bool {
    TOOLS.iter().any(|tool| matches!(tool, RunOnPurpose(names) if names.contains(&manager)))
}

/// A patch that only removes a field shows no manager. One command is known all the same, by what it removes.
pub fn known_by_its_patch(stored: &Value, incoming: &Value) -> Option<&'static str> {
    let (before, now) = (&stored["spec"], &incoming["spec"]);
    let resumes = before["suspend"] == true && before.entries().filter(|(key, _)| *key != "suspend").eq(now.entries());
    (resumes && stored.group().ends_with(".toolkit.fluxcd.io")).then_some("flux")
}

/// The value of the mark that a replicator has put on `object`.
pub fn mirror_mark(object: &Value) -> Option<&str> {
    let (annotations, labels) = (&object["metadata"]["annotations"], &object["metadata"]["labels"]);
    TOOLS.iter().find_map(|tool| match tool {
        Mirrors(key) => annotations[key].as_str().or_else(|| labels[key].as_str()),
        _ => None,
    })
}
