//! Two renders of the same source: whatever differs between them is generated.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::differences::{self, Difference};
use super::finding::{Cause, Finding, Id, Report, Suspect};
use super::judge::Surroundings;
use crate::base::object::{self, Object};
use crate::base::text::listed;
use crate::fields::pattern::Shape;
use crate::manifest;
use crate::model::bundles::Bundles;
use crate::model::content::{as_stored, cautions, text_at};
use crate::model::guard::Guards;
use crate::model::location::Location;

const CLUSTER_SCOPED: &str = "Namespace Node PersistentVolume ClusterRole ClusterRoleBinding StorageClass CSIDriver \
                              PriorityClass RuntimeClass IngressClass CustomResourceDefinition APIService FlowSchema \
                              PriorityLevelConfiguration CertificateSigningRequest DeviceClass VolumeAttributesClass";
const EVIDENCE: &str = "differs between the two renders";

/// The objects of one render, as an API server would store them.
#[derive(Default)]
pub struct Render {
    pub(super) objects: BTreeMap<Id, Value>,
    /// By group and kind, whether the CRDs in it are cluster-scoped.
    scopes: HashMap<(String, String), bool>,
}

impl Render {
    /// `namespace` is for the manifests that name none, and may be empty. Of two with one name the last counts.
    pub fn of(manifests: &[&Value], namespace: &str) -> Self {
        let scope = |crd: &&Value| {
            let (group, kind) = manifest::kind_defined_by(crd)?;
            Some(((group.to_owned(), kind.to_owned()), crd["spec"]["scope"] == "Cluster"))
        };
        let mut render = Self { scopes: manifests.iter().filter_map(scope).collect(), ..Self::default() };
        manifests.iter().for_each(|manifest| render.add(manifest, namespace));
        render
    }

    fn add(&mut self, manifest: &Value, namespace: &str) {
        let namespace = Some(manifest.namespace()).filter(|own| !own.is_empty()).unwrap_or(namespace);
        if (manifest.group(), manifest.kind()) == ("holdfast.dev", "Deferred") {
            return manifest["spec"]["resources"].items().iter().for_each(|resource| self.add(resource, namespace));
        }
        // With generateName each sync makes another object, and overwrites nothing.
        if !manifest.name().is_empty() {
            let mut stored = as_stored(manifest.clone());
            let namespace = if self.is_cluster_scoped(manifest) { "" } else { namespace };
            object::set(&mut stored, &["metadata", "namespace"], namespace.into());
            self.objects.insert(Id::of(&stored), stored);
        }
    }

    pub fn objects(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.objects.values()
    }

    pub fn shares_an_object_with(&self, other: &Self) -> bool {
        self.objects.keys().any(|id| other.objects.contains_key(id))
    }

    /// The Helm release that most of its objects are labelled with.
    pub fn release(&self) -> Option<&str> {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for object in self.objects() {
            let release = object.label("app.kubernetes.io/instance").or(object.label("release"));
            release.into_iter().for_each(|release| *counts.entry(release).or_default() += 1);
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(release, _)| release)
    }

    fn is_cluster_scoped(&self, object: &Value) -> bool {
        let (group, kind) = (object.group(), object.kind());
        if manifest::is_built_in(group) {
            return group == "admissionregistration.k8s.io" || CLUSTER_SCOPED.split(' ').any(|known| known == kind);
        }
        // Without its CRD, a kind such as ClusterIssuer gives itself away by its name.
        let seems_so = kind.starts_with("Cluster") && kind != "Cluster" && object.namespace().is_empty();
        self.scopes.get(&(group.to_owned(), kind.to_owned())).copied().unwrap_or(seems_so)
    }

    /// The objects that `other` lacks.
    fn beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().filter(|(id, _)| !other.objects.contains_key(id)).map(|(_, object)| object)
    }

    /// The suspects of each object that both renders have.
    pub(super) fn suspects(&self, other: &Self, evidence: &str) -> BTreeMap<&Id, Vec<Suspect>> {
        let fleeting: Vec<&str> = self.beyond(other).map(Object::name).collect();
        let in_both = self.objects.iter().filter_map(|(id, object)| Some((id, object, other.objects.get(id)?)));
        let suspects = |first: &Value, second: &Value| {
            let found = differences::between(first, second).into_iter();
            let found = found.filter(|(location, _)| !is_meant_to_rerun(first, location));
            found.map(|(location, how)| suspect([first, second], location, how, &fleeting, evidence)).collect()
        };
        in_both.map(|(id, first, second)| (id, suspects(first, second))).collect()
    }
}

pub fn compare(first: &Render, second: &Render, guards: &Guards) -> Report {
    let mut bundles = Bundles::default();
    first.objects().for_each(|object| bundles.add(object));
    let mut suspects = first.suspects(second, EVIDENCE);
    let mut report = Report::default();
    let mut renamed = Vec::new();
    for (id, object) in &first.objects {
        let suspects = match suspects.remove(id) {
            Some(suspects) => suspects,
            None if Shape::of(object) != Shape::Other || object.kind() == "PersistentVolumeClaim" => {
                vec![fleeting_name()]
            }
            None => {
                renamed.push(object.reference());
                continue;
            }
        };
        let around = Surroundings { guards, bundles: &bundles, is_cluster_scoped: first.is_cluster_scoped(object) };
        report.findings.extend(Finding::of(object, suspects, &around));
    }
    if !renamed.is_empty() {
        report.notes.push(format!("Not compared, since only the first render has them: {}.", listed(renamed)));
    }
    if second.objects.len() > first.objects.len() {
        let added = listed(second.beyond(first).map(Object::reference));
        report.notes.push(format!("Not compared, since only the second render has them: {added}."));
    }
    let charts = listed(first.objects().filter(|object| installs_a_chart(object)).map(Object::reference));
    if !charts.is_empty() {
        report.notes.push(format!("Not scanned: what {charts} will render in the cluster. Scan each one's chart too."));
    }
    report
}

fn suspect(versions: [&Value; 2], location: Location, how: Difference, fleeting: &[&str], evidence: &str) -> Suspect {
    let [first, second] = versions.map(|object| text_at(object, &location));
    let cause = if location.marks_pods(versions[0]) { Cause::Checksum } else { Cause::Generated };
    let obstacle = match how {
        Difference::Presence => Some("only one render has it, or one of its items, so there is no one field to keep"),
        Difference::Order => Some("only the order of its items differs, and keeping that would freeze them all"),
        Difference::Value if fleeting.iter().any(|name| first.contains(name) && !second.contains(name)) => {
            Some("it names an object that gets a new name at each render, and would soon point at nothing")
        }
        Difference::Value => None,
    };
    let has_catches = cause == Cause::Generated && obstacle.is_none();
    let cautions = if has_catches { cautions(&first, &second) } else { Vec::new() };
    Suspect { location, cause, evidence: evidence.into(), cautions, obstacle: obstacle.map(String::from) }
}

fn fleeting_name() -> Suspect {
    Suspect {
        location: Location::of_keys(&["metadata", "name"]),
        cause: Cause::Generated,
        evidence: "only one of the two renders has an object of this name".into(),
        cautions: Vec::new(),
        obstacle: Some("each sync makes a new object, and a value is kept only under one name".into()),
    }
}

/// A hook's Pods are new at each sync anyway, and a test's are no part of it.
fn is_meant_to_rerun(object: &Value, location: &Location) -> bool {
    let hook = object.annotation("helm.sh/hook").or(object.annotation("argocd.argoproj.io/hook"));
    match (object.kind(), hook) {
        ("Job" | "Pod", Some(hook)) => hook.starts_with("test") || location.marks_pods(object),
        _ => false,
    }
}

fn installs_a_chart(object: &Value) -> bool {
    matches!(
        (object.group(), object.kind()),
        ("helm.toolkit.fluxcd.io", "HelmRelease")
            | ("argoproj.io", "Application" | "ApplicationSet")
            | ("helm.cattle.io", "HelmChart")
    )
}
