//! The protection that an object has already, from its own label or from a Protection.

use std::collections::BTreeSet;

use serde_json::Value;

use super::location::Location;
use crate::base::object::Object;
use crate::fields::pattern::Shape;
use crate::fields::{Field, Pair, Place, resolve};
use crate::settings::assigned::Assigned;
use crate::settings::protect::{Mode, OnOverwrite, Settings};
use crate::settings::protection::{self, Protection};

pub struct Guard {
    pub settings: Settings,
    /// The name of the Protection that gives the settings. `None` if the object has a label of its own.
    pub protection: Option<String>,
}

impl Guard {
    pub fn coverage<'a>(&self, object: &'a Value) -> Coverage<'a> {
        let fields = resolve(&self.settings.fields, Pair::same(object), Shape::of(object)).unwrap_or_default();
        Coverage { object, named: fields.iter().map(Field::stored_place).collect() }
    }

    /// Whether a deploy tool cannot change what someone else filled in.
    pub fn keeps_fills(&self) -> bool {
        self.settings.mode != Mode::Disabled && self.settings.on_overwrite != OnOverwrite::Warn
    }

    /// Whether a deploy tool cannot change its own values either.
    pub fn keeps_generated(&self) -> bool {
        self.keeps_fills() && self.settings.mode != Mode::Filled
    }

    /// `its label` or `protection/NAME`.
    pub fn origin(&self) -> String {
        self.protection.as_ref().map_or("its label".into(), |name| format!("protection/{name}"))
    }
}

/// The fields of one object that a guard names.
pub struct Coverage<'a> {
    object: &'a Value,
    named: BTreeSet<Vec<Place<'a>>>,
}

impl Coverage<'_> {
    /// Whether the field is named, or lies in one that is.
    pub fn includes(&self, location: &Location) -> bool {
        let places = location.field_of(self.object).map(|field| field.stored_place()).unwrap_or_default();
        (1..=places.len()).any(|depth| self.named.contains(&places[..depth]))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Manifests,
    Cluster,
    ClusterWithoutHoldfast,
}

/// The Protections of a cluster, or of a set of manifests. An empty namespace, which only a manifest has, is any.
#[derive(Default)]
pub struct Guards {
    /// Each one as it was read, and as it was written.
    protections: Vec<(Protection, Value)>,
    pub source: Source,
}

impl Guards {
    /// Passes over whatever is no Protection.
    pub fn add(&mut self, object: &Value) {
        if Protection::is_one(object) {
            self.protections.push((Protection::read(object), object.clone()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.protections.is_empty()
    }

    pub fn written(&self, namespace: &str, name: &str) -> Option<&Value> {
        self.within(namespace).find(|(protection, _)| protection.name == name).map(|(_, written)| written)
    }

    pub fn assigned(&self, object: &Value) -> Option<Assigned> {
        let naming =
            self.within(object.namespace()).filter(|(one, _)| one.entries.iter().any(|entry| entry.names(object)));
        let placed: Vec<Protection> =
            naming.map(|(one, _)| Protection { namespace: object.namespace().into(), ..one.clone() }).collect();
        protection::assign(&placed, object)
    }

    /// An object's own label wins.
    pub fn of(&self, object: &Value) -> Option<Guard> {
        if let Some(settings) = Settings::of(object) {
            return Some(Guard { settings, protection: None });
        }
        let assigned = self.assigned(object)?;
        let settings = Settings::read(Shape::of(object), |key| assigned.get(key))?;
        Some(Guard { settings, protection: Some(assigned.protection) })
    }

    /// Manifests are taken at their word, but a cluster shows whether their settings are in force.
    pub fn why_idle(&self, guard: &Guard, namespace: &str) -> Option<String> {
        let is_ready = |name| self.written(namespace, name).is_some_and(|protection| protection.reports("Ready"));
        match (self.source, guard.protection.as_deref()) {
            (Source::ClusterWithoutHoldfast, _) => {
                Some(format!("{} names it, but holdfast is not installed", guard.origin()))
            }
            (Source::Cluster, Some(name)) if !is_ready(name) => {
                Some(format!("{} names it, but is not Ready; holdfast status says why", guard.origin()))
            }
            _ => None,
        }
    }

    fn within(&self, namespace: &str) -> impl Iterator<Item = &(Protection, Value)> {
        let is_within = move |own: &str| own == namespace || own.is_empty() || namespace.is_empty();
        self.protections.iter().filter(move |(protection, _)| is_within(&protection.namespace))
    }
}
