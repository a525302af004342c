//! The rights that releasing a Pod takes, and whether holdfast has them.
//!
//! They are asked for when a Pod is about to be gated, and not on a timer, so an idle holdfast makes no call.

use std::fmt;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use kube::Client;
use serde_json::Value;
use tokio::sync::Notify;

use super::access::{Account, Question};
use super::recent::Recent;
use crate::base::kind::Kind;
use crate::base::text::listed;
use crate::cluster::Error;
use crate::cluster::backoff::Backoff;
use crate::cluster::events::{Event, Events, Subject};
use crate::model::needs::{Need, Strength};
use crate::services::lookup;
use crate::settings::requirement::Source;

/// The reasons of the Events, in holdfast's own namespace, from which `status` learns of this.
pub const MISSING: &str = "HoldRightsMissing";
pub const RESTORED: &str = "HoldRightsRestored";
/// While a right is missing, that is said again at least this often.
pub const REMINDER: Duration = Duration::from_secs(8);
/// How long after losing a right we may still gate a Pod.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const READ: &[&str] = &["get", "list", "watch"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Right {
    pub(super) group: String,
    pub(super) resource: String,
    pub(super) verb: &'static str,
}

impl Right {
    pub(super) fn to(verb: &'static str, kind: &Kind) -> Self {
        Self { group: kind.group().into(), resource: kind.plural.to_string(), verb }
    }

    /// Whether a Role in the Pod's namespace is enough. The index and the watch of Pods span the cluster.
    fn can_be_local(&self) -> bool {
        !matches!(self.verb, "list" | "watch") || !always().contains(self)
    }
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}{}{}", self.verb, self.resource, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

fn each(verbs: &[&'static str], kinds: &[Kind]) -> Vec<Right> {
    kinds.iter().flat_map(|kind| verbs.iter().map(move |verb| Right::to(verb, kind))).collect()
}

fn always() -> Vec<Right> {
    let pods = each(&["patch", "list", "watch"], &[Kind::POD]);
    [pods, each(READ, &[Kind::SECRET, Kind::CONFIG_MAP, Kind::NAMESPACE]), each(&["list", "watch"], &[Kind::CRD])]
        .concat()
}

fn for_services() -> Vec<Right> {
    each(&["list", "watch"], &[Kind::SERVICE, Kind::ENDPOINT_SLICE])
}

/// For a Pod with this controller and these needs.
pub(super) fn to_release(controller: Option<&Value>, needs: &[Need]) -> Vec<Right> {
    let mut rights = always();
    match controller.and_then(lookup::workload_kind) {
        Some(kind) if kind == Kind::REPLICA_SET => rights.extend(each(READ, &[kind, Kind::DEPLOYMENT])),
        Some(kind) if kind == Kind::JOB => rights.extend(each(READ, &[kind, Kind::CRON_JOB])),
        kind => rights.extend(each(READ, kind.as_slice())),
    }
    let waits_for = |source| needs.iter().flat_map(|need| &need.any_of).any(|wanted| wanted.source == source);
    if waits_for(Source::Job) {
        rights.extend(each(&["list", "watch"], &[Kind::JOB]));
    }
    if waits_for(Source::Service) {
        rights.extend(for_services());
    }
    if needs.iter().any(|need| need.strength == Strength::SoftEnv) {
        rights.push(Right::to("create", &Kind::ACCESS_REVIEW));
    }
    rights
}

fn for_any_pod() -> Vec<Right> {
    let reviews = each(&["create"], &[Kind::ACCESS_REVIEW]);
    [always(), each(READ, &lookup::workload_kinds()), for_services(), reviews].concat()
}

/// What is wrong with the rights of a ServiceAccount that holdfast runs as. It takes the right to review access.
pub async fn problem_of_account(client: &Client, namespace: &str, name: &str) -> Result<Option<String>, Error> {
    let account = Account { namespace: namespace.into(), name: name.into() };
    let if_lacking = async |right: Right| {
        let is_allowed = Question::anywhere(Some(account.clone()), right.clone()).is_allowed(client).await?;
        Ok::<_, Error>((!is_allowed).then_some(right))
    };
    let lacking: Vec<Right> =
        try_join_all(for_any_pod().into_iter().map(if_lacking)).await?.into_iter().flatten().collect();
    Ok((!lacking.is_empty()).then(|| problem(&lacking)))
}

fn problem(lacking: &[Right]) -> String {
    let effect =
        if always().iter().any(|right| lacking.contains(right)) { "no Pod" } else { "no Pod whose release needs them" };
    format!(
        "holdfast lacks the rights to {}, so Hold gates {effect}; apply the ClusterRole holdfast-hold of this version",
        listed(lacking)
    )
}

pub(super) struct Rights {
    client: Client,
    answers: Recent<Question, Result<bool, Error>>,
    doubted: Notify,
}

impl Rights {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), answers: Recent::new(TRUSTED_FOR), doubted: Notify::new() }
    }

    /// Those of `rights` that the API server refuses us, in `namespace` or everywhere.
    pub async fn lacking(&self, namespace: Option<&str>, rights: &[Right]) -> Vec<Right> {
        let is_refused = async |question: Question| {
            matches!(self.answers.get(question.clone(), question.is_allowed(&self.client)).await, Ok(false))
        };
        let if_lacking = async |right: &Right| {
            // The answer for the whole cluster comes first, since the Pods of all namespaces share it.
            let anywhere = Question::anywhere(None, right.clone());
            if !is_refused(anywhere.clone()).await {
                return None;
            }
            let local = namespace.filter(|_| right.can_be_local()).unwrap_or_default();
            is_refused(Question { namespace: local.into(), ..anywhere }).await.then(|| right.clone())
        };
        let lacking: Vec<Right> = join_all(rights.iter().map(if_lacking)).await.into_iter().flatten().collect();
        if namespace.is_some() && !lacking.is_empty() {
            self.doubt();
        }
        lacking
    }

    /// Asks for a fresh report, since something was refused.
    pub fn doubt(&self) {
        self.doubted.notify_one();
    }

    /// Says which rights are missing for as long as they are: at the start, and whenever they are in doubt.
    pub async fn report(&self, events: &Events, own_namespace: &str) {
        let publish = |reason, message| {
            let (namespace, name) = (own_namespace.to_owned(), own_namespace.to_owned());
            let subject =
                Subject { api_version: "v1".into(), kind: "Namespace".into(), namespace, name, uid: String::new() };
            events.publish(Event { subject, is_warning: reason == MISSING, reason, message });
        };
        loop {
            let mut lacking = self.lacking(None, &for_any_pod()).await;
            let (was_lacking, mut pause) = (!lacking.is_empty(), Backoff::new(TRUSTED_FOR, REMINDER));
            if was_lacking {
                tracing::warn!(problem = problem(&lacking), "rights are missing");
            }
            while !lacking.is_empty() {
                publish(MISSING, problem(&lacking));
                tokio::time::sleep(pause.after_failure()).await;
                lacking = self.lacking(None, &lacking).await;
                if lacking.is_empty() {
                    lacking = self.lacking(None, &for_any_pod()).await;
                }
            }
            if was_lacking {
                publish(RESTORED, "holdfast has the rights that Hold needs".into());
            }
            self.doubted.notified().await;
        }
    }
}
