//! The reloads that are due, and the workloads that cannot roll.

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;
use serde_json::Value;

use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::cluster::{Api, Selector};
use crate::jobs::reload::{self, ReloadStatus};
use crate::services::protections::{Stored, assigned_by};
use crate::settings::reload::is_reloadable;

const UNTRACKED: &str = "holdfast does not track it; is it running with --enable-reload? It skips kube-system, its own namespace and excluded ones";

#[derive(Default, Serialize)]
pub struct Reloads(pub Vec<Behind>);

#[derive(Serialize)]
pub struct Behind {
    pub namespace: String,
    pub object: String,
    #[serde(flatten)]
    pub standing: ReloadStatus,
}

impl Reloads {
    /// Of `named`, or else of `namespace`, or else of the whole cluster. What the caller may not read is left out.
    pub async fn gather(client: &Client, namespace: Option<&str>, named: Option<&Value>) -> Self {
        let workloads = match named {
            Some(object) => Vec::from_iter(is_reloadable(object).then(|| object.clone())),
            None => list_workloads(client, namespace).await,
        };
        if workloads.is_empty() {
            return Self::default();
        }
        let (events, namespaces, protections) = tokio::join!(
            reload::events_about(client, namespace, named),
            list_namespaces(client, namespace),
            Stored::list(client, namespace),
        );
        let protections = protections.unwrap_or_default();
        let is_untracked = |workload: &Value| {
            let namespace = namespaces.iter().find(|namespace| namespace.name() == workload.namespace());
            !reload::is_tracked(workload)
                && !workload.is_being_deleted()
                && crate::settings::reload::is_opted_in(
                    workload,
                    assigned_by(&protections, workload),
                    namespace.unwrap_or_default(),
                )
        };
        let behind = |workload: &Value| {
            let untracked = || ReloadStatus { obstacle: Some(UNTRACKED.into()), ..ReloadStatus::default() };
            let standing = ReloadStatus::of(workload, &events, Timestamp::now())
                .or_else(|| is_untracked(workload).then(untracked))?;
            Some(Behind { namespace: workload.namespace().into(), object: workload.reference(), standing })
        };
        let mut all: Vec<Behind> = workloads.iter().filter_map(behind).collect();
        all.sort_by(|left, right| (&left.namespace, &left.object).cmp(&(&right.namespace, &right.object)));
        Self(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn problems(&self) -> Vec<String> {
        let blocked = self.0.iter().filter(|one| one.standing.obstacle.is_some());
        blocked.map(|one| format!("{}: {}", one.object, one.standing)).collect()
    }
}

/// Their metadata only, which holds the record.
async fn list_workloads(client: &Client, namespace: Option<&str>) -> Vec<Value> {
    let mut workloads = Vec::new();
    for kind in &reload::KINDS {
        let mut pages =
            Api::new(client, kind, namespace).pages(Selector { metadata_only: true, ..Selector::default() });
        while let Ok(Some(page)) = pages.next().await {
            for mut workload in page {
                object::remove(&mut workload, &["metadata", "managedFields"]);
                workloads.push(workload);
            }
        }
    }
    workloads
}

async fn list_namespaces(client: &Client, only: Option<&str>) -> Vec<Value> {
    let api = Api::new(client, &Kind::NAMESPACE, None);
    match only {
        Some(name) => Vec::from_iter(api.get_metadata(name).await.ok().flatten()),
        None => api.list(Selector { metadata_only: true, ..Selector::default() }).await.unwrap_or_default(),
    }
}
