//! Reload: one rollout for each real change, and none otherwise.
//!
//! - A *source* is a Secret or ConfigMap. An *input* is a source, or one key of it, that a workload's Pods read.
//! - The *record*, an annotation on the workload, holds a keyed fingerprint of each input as the current Pods got it.
//!   It is the only state, so a restart or a second replica reaches the same conclusions.
//! - A *stamp* on the Pod template starts the rollout.
//!
//! `compare` holds the inputs against the record. Each workload's `tracker` acts on that: it stamps once the changes
//! have come to rest. `renew` starts a new record in admission whenever the template changes, whoever changes it.

mod compare;
mod content;
mod dispatch;
mod inputs;
mod key;
mod plan;
mod pods;
mod record;
mod renew;
mod sources;
mod standing;
#[cfg(test)]
mod tests;
mod tracker;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Semaphore;

#[cfg(any(test, fuzzing))]
pub use record::fuzz;
pub use standing::{Standing, events_about, is_tracked};

use crate::admission::{Operation, Response, Review};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::base::text::listed;
use crate::cluster::Api;
use crate::cluster::events::{Event, Events, Subject};
use crate::cluster::watch::Watcher;
use crate::services::metrics::Metrics;
use crate::services::protections::Protections;
use crate::settings::reload::{Settings, is_opted_in, is_reloadable};
use compare::Scene;
use dispatch::Dispatcher;
use key::Keeper;
use pods::Pods;
use renew::Draft;
use sources::Sources;
use standing::Reason;

pub static KINDS: [Kind; 3] = [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET];
/// The field manager of the trackers. Admission lets nobody else edit a record.
const MANAGER: &str = "holdfast-reload";
/// Well inside the webhook's 5 s, so that a slow API server costs the new record and not the put-backs.
const READ_DEADLINE: Duration = Duration::from_secs(2);
/// How many trackers may call the API server at once.
const TURNS: usize = 16;

pub struct Reload {
    watcher: Watcher,
    protections: Arc<Protections>,
    events: Events,
    metrics: Arc<Metrics>,
    exempt_namespaces: Vec<String>,
    keeper: Keeper,
    sources: Arc<Sources>,
    dispatcher: Dispatcher,
    turns: Semaphore,
}

impl Reload {
    pub fn new(
        watcher: Watcher,
        protections: Arc<Protections>,
        events: Events,
        metrics: Arc<Metrics>,
        own_namespace: &str,
        excluded: &[String],
    ) -> Arc<Self> {
        Arc::new(Self {
            keeper: Keeper::new(&watcher, own_namespace),
            sources: Sources::new(&watcher),
            dispatcher: Dispatcher::default(),
            turns: Semaphore::new(TURNS),
            exempt_namespaces: [excluded, &["kube-system".into(), own_namespace.into()]].concat(),
            watcher,
            protections,
            events,
            metrics,
        })
    }

    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.keeper.keep(), self.sources.follow(), dispatch::follow(&self));
    }

    /// `opted_in` is set when the route itself says that the Namespace or a Protection has opted the workload in.
    pub async fn admit(&self, review: Review, opted_in: bool) -> Response {
        let is_write =
            matches!(review.operation, Operation::Create | Operation::Update) && review.sub_resource.is_empty();
        if !is_write || review.object.is_being_deleted() || self.is_exempt(&review.namespace) {
            return Response::allow();
        }
        let warnings = match renew::vet(&review) {
            Ok(warnings) => warnings,
            Err(refusal) => return Response::refuse(&refusal),
        };
        if !is_reloadable(&review.object) || !review.object["spec"]["template"].is_object() {
            return Response::allow().with_warnings(warnings);
        }
        let namespace = self.dispatcher.namespace(&review.namespace);
        let enabled = Settings::layered(&[&review.object])
            .enabled
            .unwrap_or_else(|| opted_in || self.is_enabled(&review.object, namespace.as_deref().unwrap_or_default()));
        let mut draft = Draft::new(&review, enabled);
        if draft.wants_renewal() {
            // Without a renewal the worst outcome is a second rollout, never a missed one.
            let _ = tokio::time::timeout(READ_DEADLINE, self.renew(&review, namespace, &mut draft)).await;
        }
        let lacks_rights = (enabled && self.dispatcher.lacks_rights())
            .then(|| "this workload will not reload: holdfast lacks the rights that Reload needs".into());
        draft.into_response().with_warnings(warnings).with_warnings(lacks_rights)
    }

    async fn renew(&self, review: &Review, namespace: Option<Arc<Value>>, draft: &mut Draft<'_>) -> Option<()> {
        let namespace = match namespace {
            Some(known) => known,
            None => Arc::new(self.api(&Kind::NAMESPACE, "").get_metadata(&review.namespace).await.ok()??),
        };
        let (key, inputs) = (self.keeper.current()?, inputs::of(&review.object, &namespace));
        let contents = self.sources.read(&review.namespace, &inputs).await.ok()?;
        let scene = Scene { key: &key, namespace: &review.namespace, inputs, contents, pods: Pods::default() };
        let stamped = draft.renew(&scene, Timestamp::now());
        if !stamped.is_empty() && !review.old_object.is_null() {
            let message = format!("This update's rollout also delivers the change of {}", listed(stamped));
            self.tell(&review.old_object, Reason::Reloaded, message);
        }
        Some(())
    }

    fn is_exempt(&self, namespace: &str) -> bool {
        self.exempt_namespaces.iter().any(|exempt| exempt == namespace)
    }

    fn is_enabled(&self, workload: &Value, namespace: &Value) -> bool {
        !self.is_exempt(workload.namespace()) && is_opted_in(workload, self.protections.assigned(workload), namespace)
    }

    fn api(&self, kind: &Kind, namespace: &str) -> Api {
        Api::new(&self.watcher.clients.calls, kind, Some(namespace))
    }

    fn tell(&self, workload: &Value, reason: Reason, message: String) {
        let subject = Subject {
            api_version: workload.api_version().into(),
            kind: workload.kind().into(),
            namespace: workload.namespace().into(),
            name: workload.name().into(),
            uid: workload.uid().into(),
        };
        self.events.publish(Event { subject, is_warning: reason.is_warning(), reason: reason.name(), message });
    }
}
