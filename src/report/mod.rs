//! What `holdfast status` gathers: what is protected, held and deferred, and what is wrong with any of it.

mod certificates;
pub mod copies;
mod events;
mod excluded;
pub mod health;
mod hold;
pub mod protections;
pub mod reloads;

use futures::StreamExt;
use jiff::Timestamp;
use kube::Client;
use serde::Serialize;
use serde_json::Value;

use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::discovery::Catalog;
use crate::cluster::{Api, Error, Selector};
use crate::jobs::hold::UNSCHEDULED;
use crate::jobs::protect::Summary;
use crate::jobs::rollout::pods_of;
use crate::model::needs::gate_position;
use crate::services::copies::Target;
use crate::services::lookup::Lookup;
use crate::settings::assigned::Assigned;
use crate::settings::keys;
use crate::settings::protect::Mode;
use certificates::KeptCertificate;
use health::Health;
use protections::{Protections, Scope};

#[derive(Default, Serialize)]
pub struct Report {
    pub install: Health,
    pub protected: Vec<Protected>,
    pub protections: Vec<protections::Reported>,
    pub held: Vec<Waiting>,
    pub deferred: Vec<Waiting>,
    pub reloads: reloads::Reloads,
    /// `None` without the right to list them.
    pub copies: Option<Vec<copies::Saved>>,
    pub events: Vec<events::Told>,
    /// The object that was asked for does not exist.
    #[serde(skip)]
    pub is_missing: bool,
    /// Kinds that could not be listed, for lack of rights or otherwise.
    pub unreadable: Vec<String>,
}

#[derive(Serialize)]
pub struct Protected {
    pub namespace: String,
    pub object: String,
    /// The name of the Protection that stands in for its label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protection: Option<String>,
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub certificates: Vec<KeptCertificate>,
}

#[derive(Serialize)]
pub struct Waiting {
    pub namespace: String,
    pub object: String,
    pub since: Option<Timestamp>,
    /// Empty for a Deferred that is ready.
    pub lacks: Vec<String>,
}

/// `namespace` is `None` for the whole cluster.
pub async fn gather(
    client: &Client,
    catalog: &Catalog,
    namespace: Option<&str>,
    wanted: Option<(&Kind, &str)>,
) -> Result<Report, Error> {
    let mut report = Report { install: Health::gather(client).await, ..Report::default() };
    let mut target = None;
    let (objects, pods) = match wanted {
        None => gather_all(client, catalog, namespace, &mut report.unreadable).await,
        Some((kind, name)) => {
            let named = target.insert(Target::named(kind, client.default_namespace(), name));
            report.events = events::about(client, named).await;
            let Some(object) = Api::new(client, kind, namespace).get(name).await? else {
                report.copies = copies::gather(client, &report.install.namespace, None, Some(named)).await;
                return Ok(Report { is_missing: true, ..report });
            };
            let pods = pods_of(client, &object).await?;
            (vec![object], pods)
        }
    };

    let named = wanted.and(objects.first());
    report.reloads = reloads::Reloads::gather(client, namespace, named).await;
    report.copies = copies::gather(client, &report.install.namespace, namespace, target.as_ref()).await;
    if report.install.webhooks.as_ref().is_some_and(|parts| parts.contains(&"hold")) {
        report.install.problems.extend(hold::problems(client, &report.install.namespace).await);
        report.install.problems.extend(excluded::problems(client, &report.install, namespace, named).await);
    }
    let scope = named.map_or(Scope::Namespace(namespace), Scope::Object);
    let protections = Protections::gather(client, catalog, scope, &report.install).await;
    let mut all: Vec<&Value> = objects.iter().chain(&protections.named).collect();
    all.sort_by_cached_key(|object| (object.namespace(), object.reference(), object.uid()));
    all.dedup_by_key(|object| (object.namespace(), object.reference(), object.uid()));
    for object in all {
        report.protected.extend(protected(object, protections.assigned(object), &report.install, catalog));
        report.deferred.extend((object.kind() == "Deferred").then(|| deferred(object)));
    }
    report.protections = protections.reports;
    report.unreadable.extend(protections.unreadable);
    report.unreadable.sort();
    report.unreadable.dedup();
    let mut lookup = Lookup::new(client);
    for pod in pods.iter().filter(|pod| gate_position(pod).is_some()) {
        report.held.push(Waiting {
            namespace: pod.namespace().into(),
            object: pod.reference(),
            since: pod.created(),
            lacks: lookup.lacks(pod).await,
        });
    }

    Ok(report)
}

impl Report {
    pub fn is_all_well(&self) -> bool {
        self.install.problems.is_empty()
            && self.reloads.problems().is_empty()
            && self.protections.iter().all(|one| one.problems.is_empty())
            && self.protected.iter().all(|one| one.summary.problems.is_empty())
    }
}

/// The labelled objects and Deferreds, and the unscheduled Pods.
async fn gather_all(
    client: &Client,
    catalog: &Catalog,
    namespace: Option<&str>,
    unreadable: &mut Vec<String>,
) -> (Vec<Value>, Vec<Value>) {
    let searched = catalog.listable().filter(|kind| {
        (kind.namespaced || namespace.is_none()) && !["Event", "ComponentStatus"].contains(&&*kind.name)
    });
    let labelled = searched.map(|kind| {
        (kind, Selector { labels: if *kind == Kind::DEFERRED { "" } else { keys::PROTECT }, ..Selector::default() })
    });
    let pod = Kind::POD;
    let lists =
        futures::stream::iter(labelled.chain([(&pod, Selector { fields: UNSCHEDULED, ..Selector::default() })]));
    let lists = lists
        .map(async |(kind, selector)| (kind, selector, Api::new(client, kind, namespace).list(selector).await))
        .buffered(16);
    let (mut objects, mut pods) = (Vec::new(), Vec::new());
    for (kind, selector, listed) in lists.collect::<Vec<_>>().await {
        match listed {
            Ok(found) if selector.fields == UNSCHEDULED => pods = found,
            // What a controller made has only inherited the label, and its owner is listed.
            Ok(found) => objects.extend(found.into_iter().filter(|object| !is_inheritor(object))),
            Err(_) => unreadable.push(kind.plural.to_string()),
        }
    }
    (objects, pods)
}

fn is_inheritor(object: &Value) -> bool {
    crate::settings::advice::why_unreachable(object).is_some()
        && (object.controller().is_some() || object.kind() == "Endpoints")
}

fn protected(object: &Value, assigned: Option<Assigned>, install: &Health, catalog: &Catalog) -> Option<Protected> {
    let assigned = assigned.filter(|assigned| assigned.protects() && Mode::of(object).is_none());
    let mut summary = Summary::of(object, assigned.as_ref())?;
    if summary.mode != "disabled" {
        let namespace = if object.kind() == "Namespace" { object.name() } else { object.namespace() };
        // A Protection brings rules of its own.
        let labelled_kind = catalog.kind_of(object).filter(|_| assigned.is_none());
        summary.problems.extend(install.why_unprotected(namespace, labelled_kind));
    }
    let (reference, now) = (object.reference(), Timestamp::now());
    let certificates = KeptCertificate::all_in(object, &summary, now);
    summary.problems.extend(certificates.iter().filter(|one| one.due).map(|one| one.describe(&reference, now)));
    let protection = assigned.map(|assigned| assigned.protection);
    Some(Protected { namespace: object.namespace().into(), object: reference, protection, summary, certificates })
}

fn deferred(object: &Value) -> Waiting {
    let unfinished = object["status"]["resources"].items().iter().filter(|resource| resource["state"] != "Applied");
    let mut lacks: Vec<String> = unfinished
        .map(|resource| {
            format!("{}/{}: {}", resource.kind().to_lowercase(), resource["name"].text(), resource["message"].text())
        })
        .collect();
    if object["status"]["observedGeneration"] != object["metadata"]["generation"] {
        lacks = vec!["holdfast has not seen its latest spec; is it running with --enable-deferred?".into()];
    }
    let since = object
        .condition("Ready")
        .and_then(|ready| ready["lastTransitionTime"].text().parse().ok())
        .or(object.created());
    Waiting { namespace: object.namespace().into(), object: object.reference(), since, lacks }
}
