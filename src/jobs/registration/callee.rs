//! How the API server reaches holdfast, as the shipped Protect webhook says. Copying that serves each way of getting a
//! certificate, and a trial too.

use crate::base::json::{Value, json};
use crate::base::object::{self, Object};
use crate::services::reach::Reach;
use crate::services::secret_path::PREFIX;

pub struct Callee {
    client: Value,
    /// How long the API server waits for an answer that a write depends on.
    pub long_seconds: u64,
    pub short_seconds: u64,
    pub reach: Reach,
    /// holdfast's own configurations belong to the shipped one, so that an uninstall takes them along.
    pub owner: Value,
}

impl Callee {
    /// `None` unless the API server can call it.
    pub fn of(protect_configuration: &Value) -> Option<Self> {
        let webhooks = protect_configuration["webhooks"].items();
        let client = &webhooks.first()?["clientConfig"];
        let seconds =
            |policy: &str| webhooks.iter().find(|one| one["failurePolicy"] == policy)?["timeoutSeconds"].as_u64();
        let owner = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "name": protect_configuration.name(), "uid": protect_configuration.uid(),
        });
        (!client["caBundle"].text().is_empty()).then(|| Self {
            client: client.clone(),
            long_seconds: seconds("Fail").unwrap_or(10),
            short_seconds: seconds("Ignore").unwrap_or(5),
            reach: Reach::of(protect_configuration),
            owner,
        })
    }

    /// A webhook that fails closed. The API server shows its path to any client when a call fails, so it is public.
    pub fn failing_closed(&self, webhook: Value, route: &str) -> Value {
        self.calling(webhook, route, "Fail")
    }

    /// A webhook with the secret path. It must fail open, for the same reason.
    pub fn in_secret(&self, webhook: Value, token: &str, route: &str) -> Value {
        self.calling(webhook, &[PREFIX, token, route].concat(), "Ignore")
    }

    /// The route of a shipped webhook.
    pub fn route_of<'a>(&self, webhook: &'a Value) -> Option<&'a str> {
        match self.base_url() {
            Some(base) => webhook["clientConfig"]["url"].as_str()?.strip_prefix(base),
            None => webhook["clientConfig"]["service"]["path"].as_str(),
        }
    }

    fn base_url(&self) -> Option<&str> {
        self.client["url"].as_str().map(|url| url.rsplit_once("/mutate/").map_or(url, |(base, _)| base))
    }

    fn calling(&self, mut webhook: Value, path: &str, failure_policy: &str) -> Value {
        let mut client = self.client.clone();
        match self.base_url() {
            Some(base) => object::set(&mut client, &["url"], [base, path].concat().into()),
            None => object::set(&mut client, &["service", "path"], path.into()),
        }
        object::set(&mut webhook, &["clientConfig"], client);
        object::set(&mut webhook, &["failurePolicy"], failure_policy.into());
        object::set(&mut webhook, &["admissionReviewVersions"], json!(["v1"]));
        webhook
    }
}

pub fn rule(operations: &[&str], groups: &[&str], resources: &[&str], scope: &str) -> Value {
    json!({"operations": operations, "apiGroups": groups, "apiVersions": ["*"], "resources": resources, "scope": scope})
}
