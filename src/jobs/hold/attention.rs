//! Gathers what the decision about one held Pod turns on, and keeps watching it for as long as the Pod waits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Hold;
use super::excuses::{Excuse, Running, Traits};
use super::schedule::{Standing, Step, next_step};
use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::cluster::backoff::Backoff;
use crate::cluster::watch::Projection;
use crate::cluster::{Api, Error};
use crate::model::needs::owner::{self, Above, Owner};
use crate::model::needs::{self, Facts, Inferred, Need, State, Strength};
use crate::services::index::{Interest, Lease, Progress, Scope};
use crate::services::lookup;
use crate::settings::hold::Settings;
use crate::settings::keys;
use crate::settings::requirement::{Requirement, Source};

/// How long a Pod is kept waiting for a list that could only change the terms of its wait.
const LIST_DEADLINE: Duration = Duration::from_secs(3);
/// A Role may be applied after the Pod that it empowers, and we watch no Roles.
const ASK_AGAIN: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(4));

/// All that is kept of a gated Pod. Its environment may hold secrets.
#[derive(Clone, PartialEq)]
pub struct Held {
    /// An object with the Pod's uid, labels, controller and settings.
    pub metadata: Arc<Value>,
    inferred: Inferred,
    traits: Traits,
    pub gate: usize,
    pub created: Timestamp,
}

impl Held {
    pub fn waited(&self) -> Duration {
        Duration::try_from(Timestamp::now().duration_since(self.created)).unwrap_or_default()
    }
}

impl Projection for Option<Held> {
    fn project(pod: Value) -> Self {
        let gate = needs::gate_position(&pod).filter(|_| !pod.is_being_deleted())?;
        let (labels, owners) = (&pod["metadata"]["labels"], pod.controller().into_iter().collect::<Vec<_>>());
        let mut metadata = json!({"metadata": {"uid": pod.uid(), "labels": labels, "ownerReferences": owners}});
        for key in keys::HOLD_SETTINGS.into_iter().chain([keys::INHERITED]) {
            keys::get(&pod, key)
                .into_iter()
                .for_each(|value| object::set(&mut metadata, &keys::path(key), value.into()));
        }
        let (inferred, traits) = (Inferred::from_pod(&pod), Traits::of(&pod));
        Some(Held { metadata: Arc::new(metadata), inferred, traits, gate, created: pod.created()? })
    }
}

impl Projection for Option<Owner> {
    fn project(workload: Value) -> Self {
        Some(Owner::of(&workload))
    }
}

/// What one Pod's task remembers between attempts.
#[derive(Default)]
pub struct Attention {
    uid: String,
    watches: Watches,
    excused: HashMap<Need, Excuse>,
    /// Jobs that were complete. A hook or a TTL may delete one while the Pod still waits for something else.
    completed: HashSet<Requirement>,
    ask_again: Option<Backoff>,
}

#[derive(Default)]
struct Watches {
    owners: Vec<Lease<Owner>>,
    running: Option<Lease<Running>>,
    awaited: Vec<Interest>,
}

/// A Pod's controller and what made that, with the reference to the last of them.
#[derive(Default)]
struct Lineage {
    owners: Vec<Owner>,
    top: Value,
}

impl Attention {
    pub async fn next_step(&mut self, hold: &Hold, namespace: &str, held: &Held) -> Result<Step, Error> {
        if self.uid != held.metadata.uid() {
            *self = Self { uid: held.metadata.uid().into(), ..Self::default() };
        }
        // Dropped only at the end, so that a watch that is still needed is not interrupted.
        let _earlier = std::mem::take(&mut self.watches);
        let lineage =
            timeout(LIST_DEADLINE, self.lineage(hold, namespace, held)).await.ok().flatten().unwrap_or_default();
        let current = owner::current(&held.metadata, &lineage.owners);
        let mut limit = None;
        if let Some(former) = &current.former {
            match self.step_under(former, hold, namespace, held).await {
                Ok(Step::Wait { at_most, .. }) => limit = at_most,
                Ok(release) => return Ok(release),
                // The new settings may be the way out of just this.
                Err(_) => limit = Some(LIST_DEADLINE),
            }
        }
        let step = self.step_under(&current.settings, hold, namespace, held).await?;
        let is_corrected = current.settings != owner::current(&held.metadata, &[]).settings;
        if matches!(step, Step::Release { .. }) && is_corrected && lineage.is_stale(hold, namespace).await? {
            return Ok(Step::Wait { message: None, at_most: Some(LIST_DEADLINE) });
        }
        Ok(step.within(limit))
    }

    /// `None` if the Pod has no workload that we can read.
    async fn lineage(&mut self, hold: &Hold, namespace: &str, held: &Held) -> Option<Lineage> {
        let mut lineage = Lineage { owners: Vec::new(), top: held.metadata.controller()?.clone() };
        loop {
            let reference = &lineage.top;
            let mut lease = hold.owners.lease(Scope::all(lookup::workload_kind(reference)?, namespace));
            self.watches.owners.push(lease.clone());
            let table = lease.wait_for(|table| table.progress != Progress::Loading).await.ok()?;
            let owner = table.get(namespace, reference["name"].text()).filter(|owner| owner.uid == reference["uid"])?;
            lineage.owners.push(owner.clone());
            match owner.above(reference.kind()) {
                Above::Nothing => return Some(lineage),
                Above::Maker(maker) => lineage.top = maker.clone(),
                Above::Foreign => return None,
            }
        }
    }

    async fn step_under(&mut self, layer: &Value, hold: &Hold, namespace: &str, held: &Held) -> Result<Step, Error> {
        let defaults = namespace_under(layer, hold, namespace).await?;
        let settings = Settings::layered(&[layer, &defaults]);
        let (mut unmet, mut failure) = (Vec::new(), None);
        for need in held.inferred.adjusted(&settings) {
            if hold.timed_out.contains(defaults.uid(), &need) {
                continue;
            }
            for requirement in &need.any_of {
                self.watches.awaited.extend(hold.index.interest(namespace, requirement));
                failure = hold.index.learn(namespace, requirement).await.err().or(failure);
            }
            unmet.extend(self.standing(&need, hold, namespace, held).await.map(|standing| (need, standing)));
        }

        let waited = held.waited();
        let step = next_step(&settings, &unmet, waited, hold.soft_wait);
        let mut in_vain = unmet.iter().filter(|(need, standing)| need.is_soft() && *standing == Standing::Missing);
        if let Step::Release { .. } = step {
            // Only now, or a Pod that waits on for something else would undo every deletion of the record.
            for (need, _) in in_vain.filter(|_| waited >= hold.soft_wait).collect::<Vec<_>>() {
                if let Err(error) = hold.timed_out.remember(namespace, defaults.uid(), need).await {
                    tracing::warn!(problem = %error, "cannot record a soft need that timed out; the next Pod will wait for it too");
                }
            }
            return Ok(step);
        }
        if hold.index.lacks_rights() || self.watches.awaited.iter().any(Interest::is_forbidden) {
            failure = Some(Error { code: 403, message: "holdfast lacks the rights that Hold needs".into() });
        }
        let may_get_a_right = waited < hold.soft_wait && in_vain.any(|(need, _)| need.strength == Strength::SoftEnv);
        let limit = may_get_a_right.then(|| self.ask_again.get_or_insert(ASK_AGAIN).after_failure());
        failure.map_or(Ok(step.within(limit)), Err)
    }

    /// `None` if it is met.
    async fn standing(&mut self, need: &Need, hold: &Hold, namespace: &str, held: &Held) -> Option<Standing> {
        let facts = |requirement: &Requirement| hold.index.facts(namespace, requirement);
        if let [job @ Requirement { source: Source::Job, .. }] = need.any_of.as_slice() {
            match facts(job) {
                Facts::Exists => _ = self.completed.insert(job.clone()),
                Facts::Absent if self.completed.contains(job) => return None,
                Facts::Failed => {
                    self.completed.remove(job);
                    return Some(Standing::Failed);
                }
                _ => _ = self.completed.remove(job),
            }
        }
        match need.state(facts) {
            State::Met => return None,
            State::Unknown => return Some(Standing::Unknown),
            State::Missing => {}
        }
        let is_over = need.is_soft() && held.waited() >= hold.soft_wait;
        if !is_over && !self.excused.contains_key(need) {
            if need.is_soft() {
                self.watches.running = Some(hold.excuses.running_pods(namespace));
            }
            let found = timeout(LIST_DEADLINE, hold.excuses.find(namespace, &held.traits, need, facts)).await;
            self.excused.extend(found.ok().flatten().map(|excuse| (need.clone(), excuse)));
        }
        Some(self.excused.get(need).map_or(Standing::Missing, |excuse| Standing::Excused(*excuse)))
    }
}

impl Lineage {
    /// The watch of a workload may lag behind that of its Pods, and an old setting is no correction.
    async fn is_stale(&self, hold: &Hold, namespace: &str) -> Result<bool, Error> {
        let Some(kind) = lookup::workload_kind(&self.top) else { return Ok(false) };
        let live = Api::new(&hold.watcher.clients.calls, &kind, Some(namespace)).get(self.top["name"].text()).await?;
        Ok(live.as_ref().map(Owner::of).as_ref() != self.owners.last())
    }
}

/// From the index, unless that shows no opt-in: it may lag behind the label that got this Pod gated.
async fn namespace_under(layer: &Value, hold: &Hold, name: &str) -> Result<Arc<Value>, Error> {
    let settles_it = |namespace: &Arc<Value>| {
        layer.label(keys::HOLD).is_some() || Settings::layered(&[namespace]).enabled == Some(true)
    };
    if let Some(namespace) = hold.index.namespace(name).filter(settles_it) {
        return Ok(namespace);
    }
    let live = Api::new(&hold.watcher.clients.calls, &Kind::NAMESPACE, None).get_metadata(name).await?;
    Ok(Arc::new(live.unwrap_or_default()))
}
