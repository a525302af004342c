//! Which field managers are deploy tools, which are a person at a terminal, and which name nobody.

use wildmatch::WildMatch;

pub const CLIENT_SIDE_APPLY: &str = "kubectl-client-side-apply";
/// What `holdfast unlock` and `holdfast restore` write as. A person runs them, so they are hand edits.
pub const UNLOCK_MANAGER: &str = "holdfast-unlock";
pub const RESTORE_MANAGER: &str = "holdfast-restore";

/// One row for each tool. A final `*` stands for any ending, and the first match wins.
const TOOLS: &[&[&str]] = &[
    &["kubectl", CLIENT_SIDE_APPLY, "kubectl-last-applied", "kubectl-replace"],
    &["kustomize-controller"],
    &["helm-controller"],
    &["helm*"],
    &["argocd-controller", "argocd-application-controller"],
    &["kubit-applier"],
    &["kapp"],
    &["kluctl"],
    &["tanka"],
    &["werf*"],
    &["fleetagent"],
    &["zarf"],
    &["Terraform", "HashiCorp"],
    &["terraform-provider-helm*"],
    &["pulumi-kubernetes*", "pulumi-resource-kubernetes"],
    &["configsync.gke.io"],
    &["anax"],
    &["provider-kubernetes/*", "crossplane-kubernetes-provider"],
    &["holdfast-deferred"],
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
    /// `kubectl edit`, `patch`, `label`, `set` and the like: any verb that takes no whole manifest.
    Hand,
    /// A name that many unrelated programs share.
    Library(&'a str),
    Program(&'a str),
    Unnamed,
}

impl<'a> Manager<'a> {
    pub fn of(name: &'a str) -> Self {
        let matches = |known: &&str| known.strip_suffix('*').map_or(*known == name, |start| name.starts_with(start));
        if name.is_empty() {
            Self::Unnamed
        } else if let Some([first, ..]) = TOOLS.iter().find(|names| names.iter().any(matches)) {
            Self::Tool(first)
        } else if (is_kubectl(name) && name != "kubectl-create") || [UNLOCK_MANAGER, RESTORE_MANAGER].contains(&name) {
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
