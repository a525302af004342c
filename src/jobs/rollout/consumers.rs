//! Who uses a credential, and what a rollout can do about each.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pods;
use crate::base::object::Object;
use crate::model::needs::{self, Way};
use crate::settings::requirement::Source;
use crate::settings::stamp::{Obstacle, Stamp};

pub struct Credential {
    source: Source,
    name: String,
    stamp: Stamp,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// With the stamps that it lacks, in one write.
    Restart(Vec<Stamp>),
    AlreadyStamped,
    Cannot(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Consumer {
    pub kind: String,
    pub name: String,
    pub action: Action,
}

impl Credential {
    pub fn new(source: Source, stored: &Value) -> Self {
        Self { source, name: stored.name().into(), stamp: Stamp::of(source, stored) }
    }

    /// A pull secret is read at each pull, so no running Pod holds an old one.
    fn is_used_by(&self, pod: &Value) -> bool {
        needs::uses(&pod["spec"]).iter().any(|used| {
            used.way != Way::Pull && used.requirement.source == self.source && used.requirement.name == self.name
        })
    }
}

/// `workloads` are the namespace's Deployments, StatefulSets, DaemonSets and Jobs.
pub fn consumers(credentials: &[Credential], workloads: &[Value], all_pods: &[Value]) -> Vec<Consumer> {
    let consumer = |kind: &str, name: &str, action| Consumer { kind: kind.into(), name: name.into(), action };
    let running: Vec<&Value> = all_pods
        .iter()
        .filter(|pod| !needs::has_ended(pod) && credentials.iter().any(|one| one.is_used_by(pod)))
        .collect();
    let mut found = BTreeSet::new();
    for workload in workloads {
        // Its Pods may use it where its template does not: in an injected sidecar.
        let own_pods = running.iter().copied().filter(|pod| !pod.is_being_deleted() && pods::belongs_to(pod, workload));
        let users: Vec<&Value> = own_pods.chain([&workload["spec"]["template"]]).collect();
        let used: Vec<&Credential> =
            credentials.iter().filter(|one| users.iter().any(|user| one.is_used_by(user))).collect();
        let has_ended = workload.reports("Complete") || workload.reports("Failed");
        if !has_ended && !used.is_empty() {
            found.insert(consumer(workload.kind(), workload.name(), action(&used, workload)));
        }
    }
    for pod in running.iter().filter(|pod| !workloads.iter().any(|workload| pods::belongs_to(pod, workload))) {
        found.insert(match pods::owner(pod) {
            Some((kind, name)) => {
                consumer(kind, name, Action::Cannot("holdfast cannot roll this kind; delete its Pods"))
            }
            None => consumer("Pod", pod.name(), Action::Cannot("a bare Pod; recreate it")),
        });
    }
    found.into_iter().collect()
}

fn action(used: &[&Credential], workload: &Value) -> Action {
    let stamps = used.iter().map(|credential| &credential.stamp);
    let lacking: Vec<Stamp> =
        stamps.filter(|stamp| !stamp.has_reached(&workload["spec"]["template"])).cloned().collect();
    match Obstacle::of(workload) {
        _ if workload.kind() == "Job" => Action::Cannot("a Job; let it finish, or recreate it"),
        Some(Obstacle::Paused) => Action::Cannot("paused; resume it and run this again"),
        Some(Obstacle::OnDelete) => Action::Cannot(Obstacle::OnDelete.advice()),
        Some(Obstacle::Partition) => {
            Action::Cannot("its partition holds some Pods back; set that to 0 and run this again")
        }
        None if lacking.is_empty() => Action::AlreadyStamped,
        None => Action::Restart(lacking),
    }
}
