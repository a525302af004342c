//! What a set of manifests provides, together with what `--assume` says of the cluster.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::assume::Assumption;
use crate::base::json::{Value, json};
use crate::base::object::{self, Object};
use crate::manifest;
use crate::model::bundles::Bundles;
use crate::model::content;
use crate::model::guard::Guards;
use crate::model::naming::Naming;
use crate::model::needs::{Facts, Need, State};
use crate::settings::keys;
use crate::settings::protect::Mode;
use crate::settings::protection::{Entry, Protection};
use crate::settings::reload::is_reloadable;
use crate::settings::requirement::RequiredKind;

/// An object that the set brings about, be that through a Deferred or a controller.
pub struct Outcome<'a> {
    pub index: usize,
    /// Its kind, type and metadata, with its namespace.
    pub outline: Value,
    /// `None` for what a controller makes.
    pub manifest: Option<&'a Value>,
}

pub struct Supply<'a> {
    /// For manifests that name none. Empty stands for any namespace.
    default_namespace: &'a str,
    pub assumptions: &'a [Assumption],
    pub guards: Guards,
    pub bundles: Bundles,
    pub has_only_protections: bool,
    /// The settings of Reload that some workload has.
    pub on_workloads: HashSet<&'static str>,
    outcomes: Vec<Outcome<'a>>,
    /// Places in `outcomes`, by a Protection's namespace and name and the index of an entry.
    named: HashMap<(String, String, usize), BTreeSet<usize>>,
    /// Where a Protection names something.
    guarded_namespaces: HashSet<String>,
    /// By name, and then by namespace.
    providers: HashMap<(RequiredKind, String), HashMap<String, Vec<Facts>>>,
    kinds: HashSet<(&'a str, &'a str)>,
    namespaces: HashMap<&'a str, &'a Value>,
}

impl<'a> Supply<'a> {
    pub fn of(objects: &[&'a Value], default_namespace: Option<&'a str>, assumptions: &'a [Assumption]) -> Self {
        let mut supply = Self {
            default_namespace: default_namespace.unwrap_or_default(),
            assumptions,
            guards: Guards::default(),
            bundles: Bundles::default(),
            has_only_protections: objects.iter().all(|object| Protection::is_one(object)),
            on_workloads: HashSet::new(),
            outcomes: Vec::new(),
            named: HashMap::new(),
            guarded_namespaces: HashSet::new(),
            providers: HashMap::new(),
            kinds: HashSet::new(),
            namespaces: HashMap::new(),
        };
        let mut applied = Vec::new();
        for object in objects {
            let deferred = if object.kind() == "Deferred" { object["spec"]["resources"].items() } else { &[] };
            let namespace = supply.namespace_of(object);
            applied.extend(deferred.iter().chain([*object]).map(|resource| (resource, namespace)));
            supply.kinds.extend(manifest::kind_defined_by(object));
            supply.namespaces.extend((object.kind() == "Namespace").then_some((object.name(), *object)));
        }
        let mut naming = Naming::default();
        for (object, namespace) in &applied {
            if Protection::is_one(object) {
                let placed = in_namespace((*object).clone(), namespace);
                naming.add(Protection::read(&placed));
                supply.guards.add(&placed);
            }
            supply.bundles.add(object);
        }
        applied.into_iter().for_each(|(object, namespace)| supply.add(object, namespace));
        for Outcome { index, outline, .. } in &supply.outcomes {
            for (protection, entry) in naming.entries_for(outline) {
                let place = (protection.namespace.clone(), protection.name.clone(), entry.index);
                supply.named.entry(place).or_default().insert(*index);
                supply.guarded_namespaces.insert(outline.namespace().into());
            }
        }
        supply
    }

    fn add(&mut self, object: &'a Value, namespace: &str) {
        let outline = |api_version: &str, kind: &str, metadata: &Value| {
            let outline =
                json!({"apiVersion": api_version, "kind": kind, "type": object["type"], "metadata": metadata});
            in_namespace(outline, namespace)
        };
        let own = outline(object.api_version(), object.kind(), &object["metadata"]);
        let is_protected = self.guards.of(&own).is_some_and(|guard| guard.settings.mode != Mode::Disabled);
        self.outcomes.push(Outcome { index: self.outcomes.len(), outline: own, manifest: Some(object) });
        let is_on_a_workload = |key: &&str| is_reloadable(object) && keys::get(object, key).is_some();
        self.on_workloads.extend(keys::RELOAD_SETTINGS.into_iter().filter(is_on_a_workload));
        let Some((source, name, facts)) = provided_by(object, is_protected) else { return };
        if source == RequiredKind::Secret && object.kind() != "Secret" {
            let outline = outline("v1", "Secret", &json!({"name": name}));
            self.outcomes.push(Outcome { index: self.outcomes.len(), outline, manifest: None });
        }
        let namespace = if source == RequiredKind::Crd { "" } else { namespace };
        self.providers.entry((source, name.into())).or_default().entry(namespace.into()).or_default().push(facts);
    }

    pub fn named_by(&self, protection: &Protection, entry: &Entry) -> impl Iterator<Item = &Outcome<'a>> {
        let places = self.named.get(&(protection.namespace.clone(), protection.name.clone(), entry.index));
        // The set may have two Protections of one name.
        places
            .into_iter()
            .flatten()
            .filter_map(|place| self.outcomes.get(*place))
            .filter(|one| entry.names(&one.outline))
    }

    /// Whether a Protection names anything in the namespace.
    pub fn is_guarded(&self, namespace: &str) -> bool {
        let guarded = &self.guarded_namespaces;
        guarded.contains(namespace) || guarded.contains("") || (namespace.is_empty() && !guarded.is_empty())
    }

    /// The object as the API server would store it.
    pub fn stored(&self, object: &'a Value) -> Value {
        in_namespace(content::as_stored(object.clone()), self.namespace_of(object))
    }

    /// The manifest of the object's Namespace, or null.
    pub fn namespace_manifest<'s>(&'s self, object: &'s Value) -> &'s Value {
        self.namespaces.get(self.namespace_of(object)).copied().unwrap_or(&Value::Null)
    }

    pub fn defines_kind_of(&self, object: &Value) -> bool {
        self.kinds.contains(&(object.group(), object.kind()))
    }

    pub fn assumes_kind_of(&self, object: &Value) -> bool {
        self.assumptions.iter().any(|assumption| assumption.serves(object.group(), object.kind()))
    }

    pub fn lacks(&self, consumer: &'a Value, need: &Need) -> bool {
        let wanted_in = self.namespace_of(consumer);
        !need.any_of.iter().any(|requirement| {
            let providers = self.providers.get(&(requirement.source, requirement.name.clone()));
            let meets = |facts: &Vec<Facts>| facts.iter().any(|one| one.meet(requirement) != State::Missing);
            let is_provided = providers.is_some_and(|by_namespace| match wanted_in {
                "" => by_namespace.values().any(meets),
                _ => [wanted_in, ""].iter().filter_map(|one| by_namespace.get(*one)).any(meets),
            });
            is_provided || self.assumptions.iter().any(|one| one.meets(requirement))
        })
    }

    pub fn namespace_of<'o>(&self, object: &'o Value) -> &'o str
    where
        'a: 'o,
    {
        Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(self.default_namespace)
    }
}

fn in_namespace(mut object: Value, namespace: &str) -> Value {
    object::set(&mut object, &["metadata", "namespace"], namespace.into());
    object
}

fn provided_by(object: &Value, is_protected: bool) -> Option<(RequiredKind, &str, Facts)> {
    // A protected object is there to be filled, so its manifest does not show which keys it will have.
    let data = || if is_protected { Facts::Exists } else { Facts::of_data(object) };
    let generated =
        |path: &[&str]| (RequiredKind::Secret, object.at(path).as_str().unwrap_or(object.name()), Facts::Exists);
    Some(match (object.group(), object.kind()) {
        ("", "Secret") => (RequiredKind::Secret, object.name(), data()),
        ("", "ConfigMap") => (RequiredKind::ConfigMap, object.name(), data()),
        ("", "Service") => (RequiredKind::Service, object.name(), Facts::Exists),
        ("batch", "Job") => (RequiredKind::Job, object.name(), Facts::Exists),
        (_, "CustomResourceDefinition") => (RequiredKind::Crd, object.name(), Facts::of_crd_manifest(object)),
        ("cert-manager.io", "Certificate") => generated(&["spec", "secretName"]),
        ("external-secrets.io", "ExternalSecret") => generated(&["spec", "target", "name"]),
        ("bitnami.com", "SealedSecret") => generated(&["metadata", "name"]),
        _ => return None,
    })
}
