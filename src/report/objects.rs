//! Reads the objects that a report is about.

use futures::StreamExt;
use kube::Client;

use super::Question;
use crate::base::json::{Value, json};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::discovery::Catalog;
use crate::cluster::{Api, Error, Selector};
use crate::jobs::rollout::pods_of;
use crate::model::needs::UNSCHEDULED;
use crate::settings::advice::why_unreachable;
use crate::settings::keys;

const PARALLEL_LISTS: usize = 16;

#[derive(Default)]
pub struct Found {
    pub objects: Vec<Value>,
    /// Those that may be held.
    pub pods: Vec<Value>,
    pub missing: Vec<String>,
    /// The kind, name and namespace of each object that the user asked for and may not read.
    pub forbidden: Vec<Value>,
    pub unreadable: Vec<Kind>,
}

impl Found {
    pub async fn gather(client: &Client, catalog: &Catalog, question: &Question<'_>) -> Result<Self, Error> {
        match question.objects {
            [] => Ok(Self::labelled(client, catalog, question.namespace).await),
            objects => Self::named(client, objects, question.namespace).await,
        }
    }

    async fn named(client: &Client, objects: &[(&Kind, &str)], namespace: Option<&str>) -> Result<Self, Error> {
        let mut found = Self::default();
        for (kind, name) in objects {
            let metadata = json!({"name": name, "namespace": namespace.filter(|_| kind.namespaced)});
            let outline = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata});
            match Api::new(client, kind, namespace).get(name).await {
                Ok(Some(object)) => {
                    match pods_of(client, &object).await {
                        Ok(pods) => found.pods.extend(pods),
                        Err(_) => found.unreadable.push(Kind::POD),
                    }
                    found.objects.push(object);
                }
                Ok(None) => found.missing.push(outline.reference()),
                Err(error) if error.is_forbidden() => found.forbidden.push(outline),
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    /// With every Deferred, and the Pods that are not scheduled.
    async fn labelled(client: &Client, catalog: &Catalog, namespace: Option<&str>) -> Self {
        let searched = catalog.listable().filter(|kind| {
            (kind.namespaced || namespace.is_none()) && !["Event", "ComponentStatus"].contains(&&*kind.name)
        });
        let labelled = searched.map(|kind| {
            (kind, Selector { labels: if *kind == Kind::DEFERRED { "" } else { keys::PROTECT }, ..Selector::default() })
        });
        let pod = Kind::POD;
        let lists =
            futures::stream::iter(labelled.chain([(&pod, Selector { fields: UNSCHEDULED, ..Selector::default() })]))
                .map(async |(kind, selector)| (kind, selector, Api::new(client, kind, namespace).list(selector).await))
                .buffered(PARALLEL_LISTS);
        let mut found = Self::default();
        for (kind, selector, listed) in lists.collect::<Vec<_>>().await {
            match listed {
                Ok(pods) if selector.fields == UNSCHEDULED => found.pods = pods,
                Ok(objects) => found.objects.extend(objects.into_iter().filter(|object| !only_inherits(object))),
                Err(_) => found.unreadable.push(kind.clone()),
            }
        }
        found
    }
}

/// What a controller made has its label from an owner, which is listed.
fn only_inherits(object: &Value) -> bool {
    why_unreachable(object).is_some() && (object.controller().is_some() || object.kind() == "Endpoints")
}
