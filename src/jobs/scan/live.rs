//! The objects of a cluster, seen one at a time. Only those with a suspect are held on to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fills;
use super::finding::{Finding, Report, Suspect};
use super::helm::Releases;
use super::judge::Surroundings;
use crate::base::object::Object;
use crate::base::text::listed;
use crate::fields::managed::Deployers;
use crate::model::bundles::Bundles;
use crate::model::content::{certificates_in, data_of, text_at};
use crate::model::guard::Guards;
use crate::settings::protection::HELM_RELEASE_PREFIX;

const UNCHECKED: &str = "the webhook configurations could not be read; if this certificate belongs to the caBundle of \
                         one, leave the object out";

pub struct Survey<'a> {
    releases: &'a Releases,
    guards: &'a Guards,
    deployers: Deployers,
    suspected: Vec<(Value, Vec<Suspect>)>,
    /// The Helm releases that objects name, and whose records were not found.
    unrecorded: BTreeSet<String>,
    pub objects: usize,
}

impl<'a> Survey<'a> {
    pub fn new(releases: &'a Releases, guards: &'a Guards, deployers: Deployers) -> Self {
        Self { releases, guards, deployers, suspected: Vec::new(), unrecorded: BTreeSet::new(), objects: 0 }
    }

    pub fn add(&mut self, object: Value) {
        if object.name().starts_with(HELM_RELEASE_PREFIX) || object.is_being_deleted() {
            return;
        }
        self.objects += 1;
        let recorded = self.releases.of(&object);
        if recorded.is_none() && object.controller().is_none() {
            let release = object.annotation("meta.helm.sh/release-name");
            self.unrecorded.extend(release.filter(|name| !self.releases.has(name)).map(String::from));
        }
        let generated = recorded.iter().flat_map(|recorded| &recorded.generated);
        let mut suspects: Vec<Suspect> =
            generated.filter(|one| one.location.find(&object).is_some()).cloned().collect();
        let kept = self.guards.of(&object).map(|guard| guard.coverage(&object));
        suspects.extend(fills::suspects(&object, recorded, &self.deployers, kept.as_ref()));
        if !suspects.is_empty() {
            self.suspected.push((object, suspects));
        }
    }

    /// Whether the cluster's `caBundle`s matter.
    pub fn has_certificates(&self) -> bool {
        self.suspected.iter().any(|(object, suspects)| has_certificate(object, suspects))
    }

    /// `knows_all_bundles` is false if the webhook configurations could not be read.
    pub fn report(self, bundles: &Bundles, knows_all_bundles: bool) -> Report {
        let mut report = Report::default();
        for (object, mut suspects) in self.suspected {
            if !knows_all_bundles && has_certificate(&object, &suspects) {
                suspects.iter_mut().take(1).for_each(|suspect| suspect.cautions.push(UNCHECKED.into()));
            }
            let around =
                Surroundings { guards: self.guards, bundles, is_cluster_scoped: object.namespace().is_empty() };
            report.findings.extend(Finding::of(&object, suspects, &around));
        }
        report.findings.sort_by(|left, right| left.id.cmp(&right.id));
        if !self.releases.without_history.is_empty() {
            let names = listed(&self.releases.without_history);
            report.notes.push(format!("These Helm releases have only one revision, so nothing to compare: {names}."));
        }
        if !self.unrecorded.is_empty() {
            let names = listed(&self.unrecorded);
            report.notes.push(format!("The records of these Helm releases were not found here; try -A: {names}."));
        }
        report.notes.push(
            "A cluster shows generated values only in Helm's history. For the rest, such as Argo CD's charts, run \
             holdfast scan -- helm template ..."
                .into(),
        );
        report
    }
}

fn has_certificate(object: &Value, suspects: &[Suspect]) -> bool {
    let suspected = suspects.iter().map(|suspect| text_at(object, &suspect.location));
    data_of(object).map(|(_, text)| text).chain(suspected).any(|text| !certificates_in(&text).is_empty())
}
