//! What a set of manifests provides, together with what `--assume` says of the cluster.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::assume::Assumption;
use crate::base::object::{self, Object};
use crate::manifest;
use crate::model::bundles::Bundles;
use crate::model::content;
use crate::model::guard::Guards;
use crate::model::needs::{Facts, Need, State};
use crate::settings::protect::Mode;
use crate::settings::requirement::Source;

pub struct Supply<'a> {
    /// For manifests that name none. Empty stands for any namespace.
    default_namespace: &'a str,
    pub assumptions: &'a [Assumption],
    pub guards: Guards,
    pub bundles: Bundles,
    /// Every object that the set brings about, with its namespace: also through a Deferred or a controller.
    pub outcomes: Vec<Value>,
    providers: HashMap<(Source, String), Vec<(String, Facts)>>,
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
            outcomes: Vec::new(),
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
        for (object, namespace) in &applied {
            if object.kind() == "Protection" {
                supply.guards.add(&in_namespace((*object).clone(), namespace));
            }
            supply.bundles.add(object);
        }
        applied.into_iter().for_each(|(object, namespace)| supply.add(object, namespace));
        supply
    }

    fn add(&mut self, object: &Value, namespace: &str) {
        let outline = |api_version: &str, kind: &str, metadata: &Value| {
            let outline =
                json!({"apiVersion": api_version, "kind": kind, "type": object["type"], "metadata": metadata});
            in_namespace(outline, namespace)
        };
        let own = outline(object.api_version(), object.kind(), &object["metadata"]);
        let is_protected = self.guards.of(&own).is_some_and(|guard| guard.settings.mode != Mode::Disabled);
        self.outcomes.push(own);
        let Some((source, name, facts)) = provided_by(object, is_protected) else { return };
        if source == Source::Secret && object.kind() != "Secret" {
            self.outcomes.push(outline("v1", "Secret", &json!({"name": name})));
        }
        let namespace = if source == Source::Crd { "" } else { namespace };
        self.providers.entry((source, name.into())).or_default().push((namespace.into(), facts));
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
            let meets = |(namespace, facts): &(String, Facts)| {
                may_be_same(namespace, wanted_in) && facts.meet(requirement) != State::Missing
            };
            providers.into_iter().flatten().any(meets) || self.assumptions.iter().any(|one| one.meets(requirement))
        })
    }

    pub fn namespace_of<'o>(&self, object: &'o Value) -> &'o str
    where
        'a: 'o,
    {
        Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(self.default_namespace)
    }
}

/// Of two namespaces, where an empty one is not known.
pub fn may_be_same(left: &str, right: &str) -> bool {
    left == right || left.is_empty() || right.is_empty()
}

fn in_namespace(mut object: Value, namespace: &str) -> Value {
    object::set(&mut object, &["metadata", "namespace"], namespace.into());
    object
}

fn provided_by(object: &Value, is_protected: bool) -> Option<(Source, &str, Facts)> {
    // A protected object is there to be filled, so its manifest does not show which keys it will have.
    let data = || if is_protected { Facts::Exists } else { Facts::of_data(object) };
    let generated = |path: &[&str]| (Source::Secret, object.at(path).as_str().unwrap_or(object.name()), Facts::Exists);
    Some(match (object.group(), object.kind()) {
        ("", "Secret") => (Source::Secret, object.name(), data()),
        ("", "ConfigMap") => (Source::ConfigMap, object.name(), data()),
        ("", "Service") => (Source::Service, object.name(), Facts::Exists),
        ("batch", "Job") => (Source::Job, object.name(), Facts::Exists),
        (_, "CustomResourceDefinition") => (Source::Crd, object.name(), Facts::of_crd_manifest(object)),
        ("cert-manager.io", "Certificate") => generated(&["spec", "secretName"]),
        ("external-secrets.io", "ExternalSecret") => generated(&["spec", "target", "name"]),
        ("bitnami.com", "SealedSecret") => generated(&["metadata", "name"]),
        _ => return None,
    })
}
