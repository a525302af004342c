//! The Protections: what each entry matches, and why one may not do what its author expects.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::Client;
use serde::Serialize;
use serde_json::Value;

use super::health::Health;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::discovery::Catalog;
use crate::cluster::{Api, Error, Selector};
use crate::services::protections::{Stored, assigned_by};
use crate::settings::assigned::Assigned;
use crate::settings::protect::Mode;
use crate::settings::protection::{Entry, Protection};
use crate::settings::{keys, reload};

/// What the report is about.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// `None` for all of them.
    Namespace(Option<&'a str>),
    Object(&'a Value),
}

#[derive(Default)]
pub struct Protections {
    /// By namespace.
    stored: BTreeMap<String, Vec<Arc<Stored>>>,
    pub reports: Vec<Reported>,
    /// What their entries name, less the object of a `Scope::Object`.
    pub named: Vec<Value>,
    pub unreadable: Vec<String>,
}

#[derive(Serialize)]
pub struct Reported {
    pub namespace: String,
    pub object: String,
    pub ready: bool,
    pub entries: Vec<ReportedEntry>,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct ReportedEntry {
    pub index: usize,
    pub kind: String,
    pub name: String,
    /// `None` if its kind could not be listed.
    pub matches: Option<Vec<String>>,
    /// Objects that it names, but that take their settings from their own label, an earlier entry or another Protection.
    pub overruled: Vec<String>,
}

impl Protections {
    pub async fn gather(client: &Client, catalog: &Catalog, scope: Scope<'_>, install: &Health) -> Self {
        let mut all = Self::default();
        let namespace = match scope {
            Scope::Object(object) if object.namespace().is_empty() => return all,
            Scope::Object(object) => Some(object.namespace()),
            Scope::Namespace(namespace) => namespace,
        };
        if !catalog.listable().any(|kind| *kind == Kind::PROTECTION) {
            return all;
        }
        match Stored::list(client, namespace).await {
            Ok(list) => list
                .into_iter()
                .for_each(|one| all.stored.entry(one.protection.namespace.clone()).or_default().push(one)),
            Err(_) => all.unreadable.push(Kind::PROTECTION.plural.into()),
        }
        let is_shown = |one: &&Arc<Stored>| match scope {
            Scope::Object(object) if Protection::is_one(object) => one.protection.name == object.name(),
            Scope::Object(object) => one.protection.entry_for(object).is_some(),
            Scope::Namespace(_) => true,
        };
        let shown: Vec<Arc<Stored>> = all.stored.values().flatten().filter(is_shown).cloned().collect();
        let only = match scope {
            Scope::Object(object) if !Protection::is_one(object) => Some(object),
            _ => None,
        };
        let unlisted =
            if only.is_some() { Vec::new() } else { all.find_named(client, catalog, namespace, &shown).await };

        let mut by_namespace = HashMap::<&str, Vec<&Value>>::new();
        all.named
            .iter()
            .chain(only)
            .for_each(|object| by_namespace.entry(object.namespace()).or_default().push(object));
        let mut reports = Vec::new();
        for one in &shown {
            let objects = by_namespace.get(one.protection.namespace.as_str()).map_or(&[][..], Vec::as_slice);
            let mut report = all.report(one, objects, &unlisted, install);
            report.entries.retain(|entry| {
                only.is_none() || entry.matches.iter().flatten().chain(&entry.overruled).next().is_some()
            });
            report.problems.extend(all.stale_pods(client, &one.protection, objects, install).await);
            reports.push(report);
        }
        all.unreadable.extend(unlisted.iter().map(|kind| kind.plural.to_string()));
        Self { reports, ..all }
    }

    pub fn assigned(&self, object: &Value) -> Option<Assigned> {
        assigned_by(self.stored.get(object.namespace())?, object)
    }

    /// Fills `named`, and returns the kinds that could not be listed.
    async fn find_named(
        &mut self,
        client: &Client,
        catalog: &Catalog,
        namespace: Option<&str>,
        shown: &[Arc<Stored>],
    ) -> Vec<Kind> {
        let mut entries = HashMap::<&str, Vec<&Entry>>::new();
        shown
            .iter()
            .for_each(|one| entries.entry(&one.protection.namespace).or_default().extend(&one.protection.entries));
        let is_named = |object: &Value| {
            entries.get(object.namespace()).is_some_and(|own| own.iter().any(|entry| entry.names(object)))
        };
        let is_wanted = |kind: &&Kind| {
            kind.namespaced && entries.values().flatten().any(|entry| entry.target.is(kind.group(), &kind.name))
        };
        let mut unlisted = Vec::new();
        for kind in catalog.listable().filter(is_wanted) {
            match list_some(Api::new(client, kind, namespace), is_named).await {
                Ok(found) => self.named.extend(found),
                Err(_) => unlisted.push(kind.clone()),
            }
        }
        unlisted
    }

    fn report(&self, stored: &Stored, objects: &[&Value], unlisted: &[Kind], install: &Health) -> Reported {
        let protection = &stored.protection;
        let entry = |entry: &Entry| {
            let named = objects.iter().copied().filter(|object| entry.names(object));
            let (matches, overruled): (Vec<_>, Vec<_>) =
                named.partition(|object| self.governs(protection, entry, object));
            let references = |objects: Vec<&Value>| objects.into_iter().map(Object::reference).collect();
            let is_known = !unlisted.iter().any(|kind| entry.target.is(kind.group(), &kind.name));
            ReportedEntry {
                index: entry.index,
                kind: entry.target.to_string(),
                name: entry.name.to_string(),
                matches: is_known.then(|| references(matches)),
                overruled: references(overruled),
            }
        };
        let problem = why_not_ready(stored, install);
        Reported {
            namespace: protection.namespace.clone(),
            object: format!("protection/{}", protection.name),
            ready: problem.is_none(),
            entries: protection.entries.iter().map(entry).collect(),
            problems: problem.into_iter().collect(),
        }
    }

    /// Whether `object` takes any setting from `entry`.
    fn governs(&self, protection: &Protection, entry: &Entry, object: &Value) -> bool {
        let is_first = protection.entry_for(object).is_some_and(|first| first.index == entry.index);
        let protects =
            Mode::of(object).is_none() && self.assigned(object).is_none_or(|assigned| assigned.uid == protection.uid);
        is_first && (if entry.protects() { protects } else { keys::get(object, keys::RELOAD).is_none() })
    }

    /// The workloads whose checksum is frozen while nothing else rolls them.
    async fn stale_pods(
        &self,
        client: &Client,
        protection: &Protection,
        objects: &[&Value],
        install: &Health,
    ) -> Vec<String> {
        let frozen = objects.iter().filter_map(|object| {
            let entry = protection.entry_for(object).filter(|entry| entry.protects() || entry.reloads())?;
            (self.governs(protection, entry, object) && (entry.freezes_checksum() || entry.reloads()))
                .then_some((*object, entry))
        });
        let reload_is_off = install.webhooks.as_ref().is_some_and(|parts| !parts.contains(&"reload"));
        let (mut namespace, mut problems) = (None, Vec::new());
        for (object, entry) in frozen {
            let by_protection = self.assigned(object).is_some_and(|assigned| assigned.get(keys::RELOAD).is_some());
            let own = reload::Settings::layered(&[object]).enabled.or(by_protection.then_some(true));
            if own.is_none() && namespace.is_none() {
                let read = Api::new(client, &Kind::NAMESPACE, None).get_metadata(object.namespace()).await;
                namespace = Some(read.ok().flatten().unwrap_or_default());
            }
            let reloads = own.or_else(|| reload::Settings::layered(&[namespace.as_ref()?]).enabled) == Some(true);
            let advice = match (reloads, reload_is_off) {
                (true, false) => continue,
                (true, true) => "Reload is not installed; add that part to holdfast's install",
                (false, _) if own.is_some() => "its own label holdfast.dev/reload switches Reload off",
                (false, _) => "it has no reload; add reload: true to the entry",
            };
            let what = if entry.freezes_checksum() { "freezes a checksum of" } else { "is to reload" };
            problems.push(format!(
                "{entry} {what} {}, but its Pods will not roll for a real change: {advice}",
                object.reference()
            ));
        }
        problems
    }
}

fn why_not_ready(stored: &Stored, install: &Health) -> Option<String> {
    let ready = stored.ready();
    if !stored.is_observed() {
        return Some("not in force yet, since holdfast has not seen its latest spec; is holdfast running?".into());
    }
    if ready["status"] != "True" {
        return Some(format!("not Ready: {}", ready["message"].text()));
    }
    // Only a running holdfast could have corrected the status.
    let is_needed = stored.protection.entries.iter().any(|entry| !entry.settings.is_empty());
    (is_needed && install.lacks_assigned_webhooks)
        .then(|| "not in force, since its webhooks are gone; apply holdfast's manifests again".into())
}

/// A page at a time, since most objects of a kind are named by no entry.
async fn list_some(api: Api, is_wanted: impl Fn(&Value) -> bool) -> Result<Vec<Value>, Error> {
    let (mut pages, mut wanted) = (api.pages(Selector::default()), Vec::new());
    while let Some(page) = pages.next().await? {
        wanted.extend(page.into_iter().filter(&is_wanted));
    }
    Ok(wanted)
}
