//! Hold: gates a Pod until what it needs exists.
//!
//! The gate on the Pod is the state. Admission sets it from what the index knows, and every replica's releaser races
//! to lift it.

mod access;
mod attention;
mod excuses;
mod gate;
mod inherit;
mod recent;
mod releaser;
pub mod rights;
mod schedule;
#[cfg(test)]
mod tests;
mod timed_out;
mod workload;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

pub use gate::lift_gate;
pub use releaser::UNSCHEDULED;

use crate::admission::{Operation, Response, Review};
use crate::base::object::Object;
use crate::cluster::events::Events;
use crate::cluster::watch::Watcher;
use crate::model::needs::owner::Owner;
use crate::model::needs::{self, Need, State};
use crate::services::index::{Index, OnDemand};
use crate::services::lookup::Lookup;
use crate::services::metrics::Metrics;
use crate::settings::keys;
use excuses::{Excuse, Excuses};
use gate::Verdict;
use rights::{Right, Rights};
use timed_out::TimedOut;

/// Twice this is inside the webhook's 5 s, so that a slow API server costs a warning and not the patch.
const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);
const PARALLEL_EXCUSES: usize = 64;
/// The Pods of one rollout come one after another, and would otherwise each start the same watches.
const LINGER: Duration = Duration::from_secs(30);

pub struct Hold {
    watcher: Watcher,
    index: Arc<Index>,
    events: Events,
    metrics: Arc<Metrics>,
    own_namespace: String,
    soft_wait: Duration,
    timed_out: TimedOut,
    excuses: Excuses,
    owners: Arc<OnDemand<Owner>>,
    rights: Rights,
    may_not_watch_pods: AtomicBool,
}

pub enum Admission {
    Done(Response),
    /// The answer needs calls to the API server.
    Pending(Plan),
}

pub enum Plan {
    /// Its needs are confirmed by a live read before they are reported.
    Workload(workload::Plan),
    /// It gets the gate only if we have the rights to lift it again.
    Pod { namespace: String, gated: Response, rights: Vec<Right> },
}

impl Hold {
    pub fn new(
        watcher: Watcher,
        index: Arc<Index>,
        events: Events,
        metrics: Arc<Metrics>,
        own_namespace: &str,
        soft_wait: Duration,
    ) -> Arc<Self> {
        Arc::new(Self {
            timed_out: TimedOut::new(&watcher, own_namespace),
            excuses: Excuses::new(&watcher.clients.calls, index.on_demand(LINGER)),
            owners: index.on_demand(LINGER),
            rights: Rights::new(&watcher.clients.calls),
            watcher,
            index,
            events,
            metrics,
            own_namespace: own_namespace.into(),
            soft_wait,
            may_not_watch_pods: AtomicBool::new(false),
        })
    }

    /// Makes no API call. `namespace_opted_in` is the API server's word, which may be newer than our index.
    pub fn admit(&self, review: &Review, namespace_opted_in: bool) -> Admission {
        let is_write =
            matches!(review.operation, Operation::Create | Operation::Update) && review.sub_resource.is_empty();
        if !is_write
            || review.object.is_being_deleted()
            || ["kube-system", &self.own_namespace].contains(&review.namespace.as_str())
        {
            return Admission::Done(Response::allow());
        }
        let indexed = self.index.namespace(&review.namespace);
        let namespace = indexed.as_deref().unwrap_or(&Value::Null);
        let is_current = indexed.is_some() && (!namespace_opted_in || namespace.label(keys::HOLD).is_some());
        if needs::template_path(&review.object) != Some(&[]) {
            return workload::plan(review, namespace, namespace_opted_in);
        }
        let state = |need: &Need| {
            if self.timed_out.contains(namespace.uid(), need) {
                State::Met
            } else {
                self.state(&review.namespace, need)
            }
        };
        let known = gate::Namespace { object: namespace, opted_in: namespace_opted_in, is_current };
        match gate::admit_pod(review, &known, state) {
            Verdict::Final(response) => Admission::Done(response),
            Verdict::Gate(gated, needs) => Admission::Pending(Plan::Pod {
                namespace: review.namespace.clone(),
                gated,
                rights: rights::to_release(review.object.controller(), &needs),
            }),
        }
    }

    pub async fn confirm(&self, plan: Plan) -> Response {
        match plan {
            Plan::Workload(plan) => self.confirm_workload(plan).await,
            Plan::Pod { namespace, gated, rights } if self.may_gate(&namespace, &rights).await => gated,
            Plan::Pod { .. } => Response::allow().with_warnings([
                "this Pod is not held: holdfast lacks the rights that Hold needs; see holdfast status".into(),
            ]),
        }
    }

    /// Lifts gates, and keeps up with what that takes. It never returns.
    pub async fn release_pods(self: Arc<Self>) {
        tokio::join!(
            self.follow_pods(),
            self.timed_out.follow(&self.watcher),
            self.rights.report(&self.events, &self.own_namespace)
        );
    }

    /// A gate that nobody can lift would strand the Pod. An API server that does not answer has refused nothing.
    async fn may_gate(&self, namespace: &str, rights: &[Right]) -> bool {
        let lacking = timeout(LOOKUP_DEADLINE, self.rights.lacking(Some(namespace), rights)).await.unwrap_or_default();
        lacking.is_empty() && !self.index.lacks_rights() && !self.may_not_watch_pods.load(Ordering::Relaxed)
    }

    async fn confirm_workload(&self, plan: workload::Plan) -> Response {
        let namespace = &plan.namespace;
        let doubtful = plan.needs.iter().filter(|need| self.state(namespace, need) != State::Met).cloned().collect();
        let mut lookup = Lookup::new(&self.watcher.clients.calls);
        let unmet = timeout(LOOKUP_DEADLINE, lookup.unmet(namespace, doubtful)).await.unwrap_or_default();
        let missing: Vec<Need> =
            unmet.into_iter().filter(|(_, state)| *state == State::Missing).map(|(need, _)| need).collect();
        if missing.is_empty() {
            return plan.conclude(&[], true);
        }
        let indexed = self.index.namespace(namespace).unwrap_or_default();
        let deadline = Instant::now() + LOOKUP_DEADLINE;
        let with_excuse = async |need: &Need| {
            if self.timed_out.contains(indexed.uid(), need) {
                return (need.clone(), Some(Excuse::TimedOutBefore));
            }
            let found = self.excuses.find(namespace, &plan.traits, need, |wanted| lookup.facts(namespace, wanted));
            (need.clone(), timeout_at(deadline, found).await.unwrap_or_default())
        };
        let rights = rights::to_release(None, &missing);
        let excused = async {
            let mut excused = Vec::new();
            for some in missing.chunks(PARALLEL_EXCUSES) {
                excused.extend(futures::future::join_all(some.iter().map(&with_excuse)).await);
            }
            excused
        };
        let (excused, may_gate) = tokio::join!(excused, self.may_gate(namespace, &rights));
        plan.conclude(&excused, may_gate)
    }

    fn state(&self, namespace: &str, need: &Need) -> State {
        need.state(|requirement| self.index.facts(namespace, requirement))
    }
}
