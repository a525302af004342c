//! A Protection's status, in kstatus conventions.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::base::kind::Kind;
use crate::base::object::time_text;
use crate::base::text::{clipped, listed};
use crate::services::protections::{EXCLUDED_NAMESPACE, OVER_LIMIT, Stored};
use crate::services::reach::Reach;
use crate::settings::protection::{Entry, Protection};

const IN_FORCE: &str = "InForce";

/// The reason and the message of the `Ready` condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: &'static str,
    pub message: String,
}

impl Verdict {
    pub fn excluded(namespace: &str) -> Self {
        Self { reason: EXCLUDED_NAMESPACE, message: format!("holdfast protects nothing in the namespace {namespace}") }
    }

    pub fn over_limit(limit: &str) -> Self {
        Self { reason: OVER_LIMIT, message: format!("no entry is in force, since {limit}") }
    }

    pub fn not_installed(configuration: &str) -> Self {
        let message = format!("the webhook configuration {configuration} is missing; apply holdfast's manifests again");
        Self { reason: "NotInstalled", message }
    }

    pub fn pending(problem: &str) -> Self {
        Self { reason: "Pending", message: problem.into() }
    }

    /// For a Protection whose webhooks are in use. `served` needs to hold only the custom kinds.
    pub fn of(protection: &Protection, served: &[Kind], reach: &Reach) -> Self {
        if !protection.problems.is_empty() {
            let message = format!("{}; the rest is in force", listed(&protection.problems));
            return Self { reason: "InvalidEntry", message };
        }
        let mut custom = protection.entries.iter().filter(|entry| is_custom(entry));
        if let Some(entry) = custom.clone().find(|entry| entry.target.group.is_none() && !reach.includes_every_kind()) {
            let message =
                format!("{entry}: set group, since this install has no rule for all kinds. The rest is in force");
            return Self { reason: "GroupMissing", message };
        }
        let doubt = custom.find_map(|entry| doubt(entry, served));
        doubt.unwrap_or_else(|| Self { reason: IN_FORCE, message: "the API server enforces every entry".into() })
    }

    /// Whether it says that the webhooks are in use, which a probe must first show.
    pub fn claims_force(&self) -> bool {
        !matches!(self.reason, EXCLUDED_NAMESPACE | OVER_LIMIT)
    }

    /// Whether a new CRD, or a deleted one, could make it Ready.
    pub fn awaits_kinds(&self) -> bool {
        matches!(self.reason, "KindNotServed" | "AmbiguousKind")
    }

    /// `None` if `stored` says this already.
    pub fn update(&self, stored: &Stored, now: Timestamp) -> Option<Value> {
        let ready = if self.reason == IN_FORCE { "True" } else { "False" };
        let since = match stored.ready() {
            before if before["status"] == ready => before["lastTransitionTime"].clone(),
            _ => time_text(now).into(),
        };
        let status = json!({
            "observedGeneration": stored.generation,
            "entries": stored.protection.entries.len(),
            "conditions": [{
                "type": "Ready", "status": ready, "reason": self.reason, "message": clipped(&self.message, 2000),
                "observedGeneration": stored.generation, "lastTransitionTime": since,
            }],
        });
        (status != stored.status).then_some(status)
    }
}

pub fn is_custom(entry: &Entry) -> bool {
    entry.target.resource.is_none()
}

/// The entry is in force all the same: it must not lapse when a second CRD takes its kind's name, nor wait for the first.
fn doubt(entry: &Entry, served: &[Kind]) -> Option<Verdict> {
    let named: Vec<&Kind> = served.iter().filter(|kind| entry.target.is(kind.group(), &kind.name)).collect();
    let mut groups: Vec<&str> = named.iter().filter(|kind| kind.namespaced).map(|kind| kind.group()).collect();
    groups.sort_unstable();
    let (reason, problem) = match (groups.len(), named.len()) {
        (1, _) => return None,
        (0, 0) => ("KindNotServed", "the cluster has no such kind; correct it, or install its CRD".into()),
        (0, _) => ("KindNotServed", "that kind belongs to no namespace; label the object instead".into()),
        _ => ("AmbiguousKind", format!("it covers that kind in each of {}; set group", listed(groups))),
    };
    Some(Verdict { reason, message: format!("{entry}: {problem}. The rest is in force") })
}
