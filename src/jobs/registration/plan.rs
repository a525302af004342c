//! What each of holdfast's own configurations should hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::callee::Callee;
use super::expected::{self, Expected};
use super::limits::{Selection, select};
use super::patterns::Patterns;
use super::returning::Returning;
use super::stage::Stage;
use super::status::Readiness;
use super::store::Wanted;
use super::{named, shipped};
use crate::base::json::json;
use crate::base::kind::Kind;
use crate::services::configurations::{Configuration, Installed};
use crate::services::protections::{Stored, View};
use crate::services::secret_path::{TOKENS, Tokens};
use crate::settings::protection::Protection;

/// The annotation of `Configuration::NAMED` that says which Protections it was made from.
pub const VIEW: &str = "holdfast.dev/view";

pub struct WebhookPlan<'a> {
    callee: &'a Callee,
    tokens: &'a Tokens,
    own_namespace: &'a str,
    protections: &'a [Arc<Stored>],
    selection: Selection,
    view: View,
}

impl<'a> WebhookPlan<'a> {
    pub fn new(callee: &'a Callee, tokens: &'a Tokens, own_namespace: &'a str, protections: &'a [Arc<Stored>]) -> Self {
        let view = View::of(protections);
        let mut plan = Self { callee, tokens, own_namespace, protections, selection: Selection::default(), view };
        plan.selection = select(protections.iter().filter(|one| !plan.skips(&one.protection.namespace)));
        plan
    }

    /// In the order in which to store them: the path before its users, and the work before its checks.
    pub fn all(&self, installed: &Installed, expected: &[Expected], returning: &Returning) -> Vec<Wanted> {
        let (callee, token) = (self.callee, self.tokens.current.as_str());
        let labelled = shipped::labelled(installed, callee, token, self.view);
        let mut workloads = shipped::hold_and_reload(installed, callee, token);
        let of_stage = |stage| named::webhooks(stage, self.selection.patterns(stage), callee, token, self.view);
        workloads.extend(of_stage(Stage::Reload));
        vec![
            Wanted::new(Configuration::LABELLED, labelled).noting(TOKENS, json!(self.tokens).to_string()),
            self.named(expected),
            Wanted::new(Configuration::RETURNING, returning.webhooks(callee, token)),
            Wanted::new(Configuration::WORKLOADS, workloads),
            Wanted::new(Configuration::CHECK_CREATE, of_stage(Stage::CheckCreate)),
            Wanted::new(Configuration::CHECK_UPDATE, of_stage(Stage::CheckUpdate)),
            Wanted::new(Configuration::CHECK_DELETE, of_stage(Stage::CheckDelete)),
        ]
    }

    /// One write moves a Protection from expected to stored, so that no object is reviewed twice or not at all.
    pub fn named(&self, expected: &[Expected]) -> Wanted {
        let stand_ins: Vec<Protection> = expected.iter().map(Expected::stand_in).collect();
        let widened: BTreeMap<&str, Patterns> = expected
            .iter()
            .filter_map(|one| Some((&*one.namespace, self.widened(&one.namespace, &stand_ins)?)))
            .collect();
        let mut patterns = self.selection.patterns(Stage::Work);
        patterns.extend(widened.iter().map(|(namespace, patterns)| (*namespace, patterns)));
        let view = if expected.is_empty() { self.view } else { View::CHANGING };
        let webhooks = named::webhooks(Stage::Work, patterns, self.callee, &self.tokens.current, view);
        Wanted::new(Configuration::NAMED, webhooks)
            .noting(VIEW, self.view.to_string())
            .noting(expected::ANNOTATION, json!(expected).to_string())
    }

    /// For each Protection, once the webhooks are in use. `served` needs to hold only the custom kinds.
    pub fn statuses(&self, served: &[Kind]) -> Vec<(Arc<Stored>, Readiness)> {
        let readiness = |protection: &Protection| match self.selection.over_limit.get(&protection.uid) {
            Some(limit) => Readiness::over_limit(limit),
            None if self.skips(&protection.namespace) => Readiness::excluded(&protection.namespace),
            None => Readiness::of(protection, served, &self.callee.reach),
        };
        self.protections.iter().map(|one| (one.clone(), readiness(&one.protection))).collect()
    }

    fn widened(&self, namespace: &str, stand_ins: &[Protection]) -> Option<Patterns> {
        let all = self.protections.iter().map(|one| &one.protection).chain(stand_ins);
        let counts =
            |one: &&Protection| one.namespace == namespace && !self.selection.over_limit.contains_key(&one.uid);
        Patterns::of(namespace, &all.filter(counts).collect::<Vec<_>>(), Stage::Work).filter(|_| !self.skips(namespace))
    }

    fn skips(&self, namespace: &str) -> bool {
        namespace == self.own_namespace || self.callee.reach.skips(namespace)
    }
}
