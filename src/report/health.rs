//! The health of the install.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::Client;
use serde::Serialize;

use crate::base::certificate::Certificate;
use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::Api;
use crate::services::configurations::{Configuration, Installed};
use crate::services::install;
use crate::services::reach::Reach;
use crate::services::secret_path::IN_FORCE;

const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(7 * 24);
const PROXY_DEADLINE: Duration = Duration::from_secs(2);
const NOT_IN_FORCE: &str = "the secret path is not in force yet, so whoever reaches holdfast's port is served; \
                            if that lasts, see the replicas' logs";
const PARTS: [(&str, Configuration); 4] = [
    ("protect", Configuration::PROTECT),
    ("hold", Configuration::HOLD),
    ("defer", Configuration::DEFERRED),
    ("reload", Configuration::RELOAD),
];

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub namespace: String,
    /// The parts whose webhooks are registered; `None` if we may not look.
    pub webhooks: Option<Vec<&'static str>>,
    /// Set for `serve --advertise-url`.
    pub url: Option<String>,
    pub replicas: Option<Replicas>,
    pub certificate_expires: Option<Timestamp>,
    pub problems: Vec<String>,
    /// No Protection can be in force: one of their configurations is missing, or they have no webhook.
    #[serde(skip)]
    pub lacks_assigned_webhooks: bool,
    /// `None` if Protect is not registered, or we may not look.
    #[serde(skip)]
    pub reach: Option<Reach>,
}

#[derive(Serialize)]
pub struct Replicas {
    pub ready: usize,
    pub total: usize,
}

impl Health {
    /// What the user may not read is left unknown: most people who ask about their Secret are no administrators.
    pub async fn gather(client: &Client) -> Self {
        let installed = Installed::fetch(client).await.ok();
        let namespace = install::namespace(installed.as_ref().map_or(&Value::Null, |all| &all[Configuration::PROTECT]));
        let pods = install::replicas(client, &namespace).await.ok();
        let reports = pods.iter().flatten().filter(|pod| is_ready(pod)).map(|pod| serving_expiry(client, pod));
        let serving = futures::future::join_all(reports).await.into_iter().flatten().min();
        Self::judge(namespace, installed.as_ref(), pods.as_deref(), serving, Timestamp::now())
    }

    fn judge(
        namespace: String,
        installed: Option<&Installed>,
        pods: Option<&[Value]>,
        serving: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        let mut health = Self { namespace, ..Self::default() };
        let Some(installed) = installed else { return health };
        let has = |configuration: Configuration| !installed[configuration].is_null();
        let is_empty = |configuration: Configuration| installed[configuration]["webhooks"].items().is_empty();
        health.lacks_assigned_webhooks = is_empty(Configuration::NAMED) || !Configuration::OWN.into_iter().all(has);
        health.reach = has(Configuration::PROTECT).then(|| Reach::of(&installed[Configuration::PROTECT]));
        health.webhooks = Some(PARTS.into_iter().filter(|(_, shipped)| has(*shipped)).map(|(part, _)| part).collect());
        let has_workloads = has(Configuration::HOLD) || has(Configuration::RELOAD);
        if !has(Configuration::PROTECT) || !has(Configuration::PROTECT_CHECK) {
            health
                .problems
                .push("the Protect webhooks are not registered; install holdfast, or apply its manifests again".into());
        } else if is_empty(Configuration::LABELLED) || (has_workloads && is_empty(Configuration::WORKLOADS)) {
            health.problems.push(
                "the webhooks that holdfast registers itself are missing, so it cannot do its work; see the replicas' logs".into(),
            );
        } else if installed[Configuration::LABELLED].annotation(IN_FORCE).is_none() {
            health.problems.push(NOT_IN_FORCE.into());
        }

        // Only this one is shown, since holdfast's own configurations have the secret path in their URLs.
        let public = installed[Configuration::PROTECT]["webhooks"][0]["clientConfig"]["url"].as_str();
        health.url = public.and_then(|url| url.rsplit_once("/mutate/")).map(|(base, _)| base.into());
        let webhooks = Configuration::all().flat_map(|one| installed[one]["webhooks"].items());
        let clients: Vec<&Value> = webhooks.map(|webhook| &webhook["clientConfig"]).collect();
        if let Some(pods) = pods.filter(|_| health.url.is_none()) {
            let (ready, total) = (
                pods.iter().filter(|pod| is_ready(pod)).count(),
                pods.iter().filter(|pod| !pod.is_being_deleted()).count(),
            );
            if ready == 0 && !clients.is_empty() {
                health.problems.push(format!(
                    "no replica is ready, so protected writes fail; see kubectl -n {} get pods",
                    health.namespace
                ));
            }
            health.replicas = Some(Replicas { ready, total });
        }

        let newest_authority = |client: &&Value| {
            Certificate::all_in_base64(&client["caBundle"]).into_iter().max_by_key(|authority| authority.not_after)
        };
        let authorities: Option<Vec<Certificate>> = clients.iter().map(newest_authority).collect();
        let Some(authorities) = authorities else {
            health
                .problems
                .push("a webhook has no caBundle, so the API server cannot call it; see the replicas' logs".into());
            return health;
        };
        health.certificate_expires = authorities.iter().map(|authority| authority.not_after).chain(serving).min();
        // Short lifetimes are a choice. Only a renewal that is overdue is a problem.
        let notice = authorities
            .iter()
            .map(|authority| authority.not_after.duration_since(authority.not_before) / 100)
            .min()
            .unwrap_or_default()
            .min(EXPIRY_NOTICE);
        if health.certificate_expires.is_some_and(|expires| expires.duration_since(now) < notice) {
            health.problems.push("the certificate has expired or is about to; see the replicas' logs".into());
        }
        health
    }

    /// Whether that part is installed. `None` if we may not look.
    pub fn has(&self, part: &str) -> Option<bool> {
        self.webhooks.as_ref().map(|parts| parts.contains(&part))
    }

    /// `labelled_kind` is given for an object that rests on its label.
    pub fn why_unprotected(&self, namespace: &str, labelled_kind: Option<&Kind>) -> Option<String> {
        let cause = if self.has("protect") == Some(false) {
            "the webhooks are not registered".into()
        } else if namespace == self.namespace {
            "holdfast skips its own namespace".into()
        } else if self.reach.as_ref()?.skips(namespace) {
            format!("the webhooks skip the namespace {namespace}; take it out of webhook.excludeNamespaces")
        } else {
            let kind = labelled_kind.filter(|kind| self.reach.as_ref().is_some_and(|reach| !reach.includes(kind)))?;
            format!(
                "no rule of the webhooks covers {}; add {{apiGroups: [\"{}\"], resources: [{0}]}} to webhook.rules",
                kind.plural,
                kind.group()
            )
        };
        Some(format!("not protected, because {cause}"))
    }
}

fn is_ready(pod: &Value) -> bool {
    !pod.is_being_deleted() && pod.reports("Ready")
}

/// A certificate from files may expire long before its CA, and only the replica knows.
async fn serving_expiry(client: &Client, pod: &Value) -> Option<Timestamp> {
    let pods = Api::new(client, &Kind::POD, Some(pod.namespace()));
    let mut ports = pod["spec"]["containers"].items().iter().flat_map(|container| container["ports"].items());
    let port = u16::try_from(ports.find(|port| port["name"] == "ops")?["containerPort"].as_u64()?).ok()?;
    let metrics = tokio::time::timeout(PROXY_DEADLINE, pods.proxy(pod.name(), port, "metrics")).await.ok()?.ok()?;
    let seconds =
        metrics.lines().find_map(|line| line.strip_prefix("holdfast_certificate_expiry_timestamp_seconds "))?;
    Timestamp::from_second(seconds.parse().ok()?).ok()
}
