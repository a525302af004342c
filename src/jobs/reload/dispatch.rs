//! Watches workloads, Namespaces and Protections, and keeps a tracker for each workload that is opted in.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::record::Record;
use super::tracker::{self, Wish};
use super::{KINDS, Reload, pods};
use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::cluster::tasks::Tasks;
use crate::cluster::watch::{Change, Key, Projection};
use crate::model::needs::gate_position;
use crate::settings::keys;

#[derive(Default)]
pub struct Dispatcher(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    namespaces: HashMap<String, Arc<Value>>,
    /// In the order of `KINDS`.
    workloads: [(BTreeMap<Key, Brief>, Tasks<Wish>); KINDS.len()],
    /// The resources that holdfast may not list.
    forbidden: HashSet<Cow<'static, str>>,
}

/// What is kept of every workload in the cluster. A tracker reads the whole of its own.
#[derive(Clone)]
struct Brief {
    /// Its name and settings, as JSON. Parsed, that would take twenty times the room.
    outline: Box<str>,
    has_record: bool,
    has_unread: bool,
    /// Differs whenever anything does that its tracker looks at.
    mark: u64,
}

impl Projection for Brief {
    const PAGE_SIZE: u32 = 32;

    fn project(workload: Value) -> Self {
        let (outline, record) =
            (outline(&workload).to_string().into_boxed_str(), keys::get(&workload, keys::RELOAD_RECORD));
        let mut hasher = DefaultHasher::new();
        (workload.uid(), &workload["metadata"]["generation"], &outline, record, pods::counts(&workload))
            .hash(&mut hasher);
        let has_unread = Record::of(&workload).is_some_and(|record| record.has_unread());
        Self { outline, has_record: record.is_some(), has_unread, mark: hasher.finish() }
    }
}

#[derive(Clone)]
struct NamespaceOutline(Arc<Value>);

impl Projection for NamespaceOutline {
    const METADATA_ONLY: bool = true;

    fn project(namespace: Value) -> Self {
        Self(Arc::new(outline(&namespace)))
    }
}

#[derive(Clone)]
struct IsGated(bool);

impl Projection for IsGated {
    fn project(pod: Value) -> Self {
        Self(gate_position(&pod).is_some())
    }
}

fn outline(whole: &Value) -> Value {
    let mut kept = json!({"metadata": {"name": whole.name(), "namespace": whole.namespace()}});
    for key in keys::RELOAD_SETTINGS.into_iter().chain(keys::HOLD_SETTINGS) {
        if let Some(value) = keys::get(whole, key) {
            object::set(&mut kept, &keys::path(key), value.into());
        }
    }
    kept
}

impl Dispatcher {
    pub fn namespace(&self, name: &str) -> Option<Arc<Value>> {
        self.0.lock().namespaces.get(name).cloned()
    }

    pub fn lacks_rights(&self) -> bool {
        !self.0.lock().forbidden.is_empty()
    }
}

pub async fn follow(reload: &Arc<Reload>) {
    let workloads = KINDS.iter().enumerate().map(|(place, kind)| {
        watch(reload, kind.clone(), "", move |tables, key, brief| tables.put_workload(reload, place, key, brief))
    });
    let namespaces = watch(reload, Kind::NAMESPACE, "", |tables, key, outline| {
        match outline {
            Some(NamespaceOutline(outline)) => tables.namespaces.insert(key.name.clone(), outline),
            None => tables.namespaces.remove(&key.name),
        };
        tables.revisit(reload, &key.name, |_| true);
    });
    // A Pod that passes Hold's gate without what it waited for changes nothing else that we watch.
    let pods = watch(reload, Kind::POD, "spec.nodeName=", |tables, key, pod| {
        let nudge = |brief: &mut Brief| {
            brief.mark = brief.mark.wrapping_add(brief.has_unread.into());
            brief.has_unread
        };
        if !matches!(pod, Some(IsGated(true))) {
            tables.revisit(reload, &key.namespace, nudge);
        }
    });
    let protections = async {
        let mut changes = reload.protections.changes();
        while changes.changed().await.is_ok() {
            let mut tables = reload.dispatcher.0.lock();
            let namespaces: Vec<String> = tables.namespaces.keys().cloned().collect();
            namespaces.iter().for_each(|namespace| tables.revisit(reload, namespace, |_| true));
        }
    };
    tokio::join!(futures::future::join_all(workloads), namespaces, pods, protections);
}

/// `on_change` gets `None` for an object that is gone.
async fn watch<P: Projection>(
    reload: &Reload,
    kind: Kind,
    fields: &str,
    on_change: impl Fn(&mut Tables, Key, Option<P>),
) {
    let resource = kind.plural.clone();
    let on_change = |change| {
        let mut tables = reload.dispatcher.0.lock();
        match change {
            Change::Put(key, kept) => on_change(&mut tables, key, Some(kept)),
            Change::Remove(key) => on_change(&mut tables, key, None),
            Change::Synced => _ = tables.forbidden.remove(&resource),
            Change::Forbidden => _ = tables.forbidden.insert(resource.clone()),
        }
    };
    reload.watcher.follow(kind, None, fields, on_change).await;
}

impl Tables {
    fn put_workload(&mut self, reload: &Arc<Reload>, place: usize, key: Key, brief: Option<Brief>) {
        let (kind, (briefs, trackers)) = (&KINDS[place], &mut self.workloads[place]);
        let Some(brief) = brief else {
            briefs.remove(&key);
            return trackers.remove(&key);
        };
        if let Some(namespace) = self.namespaces.get(&key.namespace) {
            dispatch(reload, trackers, kind, &key, &brief, namespace);
        }
        briefs.insert(key, brief);
    }

    /// Dispatches again the workloads of a namespace that `pick` picks.
    fn revisit(&mut self, reload: &Arc<Reload>, name: &str, pick: impl Fn(&mut Brief) -> bool) {
        let Some(namespace) = self.namespaces.get(name) else { return };
        for (kind, (briefs, trackers)) in KINDS.iter().zip(&mut self.workloads) {
            let onward = briefs.range_mut(Key { namespace: name.into(), name: String::new() }..);
            for (key, brief) in onward.take_while(|(key, _)| key.namespace == name) {
                if pick(brief) {
                    dispatch(reload, trackers, kind, key, brief, namespace);
                }
            }
        }
    }
}

fn dispatch(
    reload: &Arc<Reload>,
    trackers: &mut Tasks<Wish>,
    kind: &Kind,
    key: &Key,
    brief: &Brief,
    namespace: &Arc<Value>,
) {
    let mut outline = object::parse(&brief.outline).unwrap_or_default();
    // The items of a list do not say what they are.
    object::set(&mut outline, &["apiVersion"], kind.api_version.as_ref().into());
    object::set(&mut outline, &["kind"], kind.name.as_ref().into());
    let enabled = reload.is_enabled(&outline, namespace);
    if !enabled && !brief.has_record {
        return trackers.remove(key);
    }
    let (reload, kind) = (reload.clone(), kind.clone());
    let wish = Wish { enabled, namespace: namespace.clone(), mark: brief.mark };
    trackers.put(key.clone(), wish, move |key, wishes| tracker::track(reload.clone(), kind.clone(), key, wishes));
}
