//! The deleted objects whose copy waits. One may be created again without its label, or before its Protection, and would
//! then reach no other webhook. Any other write of that name shows Protect that the copy waits no more.
//!
//! The list is its own record: a CEL map, which is also JSON, from each name to when it was last asked for.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::callee::{Callee, rule};
use super::named::{BYTES_IN_WEBHOOK, is_candidate};
use super::stage::Stage;
use crate::base::json::{Value, json};
use crate::base::kind;
use crate::base::object::Object;
use crate::model::copy::Target;
use crate::services::reach::NAME_LABEL;
use crate::settings::keys;

const CONDITION: &str = "has-a-copy-waiting";
const IS_LISTED: &str = "(request.kind.kind == 'Namespace' ? '' : request.?namespace.orValue('')) + '/' + \
                         request.kind.group + '/' + request.kind.kind + '/' + \
                         (oldObject == null ? object : oldObject).?metadata.?name.orValue('') in ";
/// A name stays this many seconds even if no copy waits. So a save has time to finish, and a hook that runs at each sync
/// seldom costs a write.
const LINGER: i64 = 3600;
/// etcd stores 1.5 MiB in one object, and each namespace is named a second time.
const MAX_BYTES: usize = 700_000;

/// By `NAMESPACE/GROUP/KIND/NAME`. None of those can hold a slash.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Returning(BTreeMap<String, i64>);

pub fn subject(target: &Target) -> String {
    [&*target.namespace, &target.group, &target.kind, &target.name].join("/")
}

impl Returning {
    pub fn in_configuration(returning: &Value) -> Self {
        let conditions = returning["webhooks"].items().iter().flat_map(|webhook| webhook["matchConditions"].items());
        let maps = conditions.filter_map(|condition| condition["expression"].text().strip_prefix(IS_LISTED));
        Self(maps.filter_map(|map| serde_json::from_str::<BTreeMap<String, i64>>(map).ok()).flatten().collect())
    }

    /// Afterwards `subject` stays for at least half of `LINGER`.
    pub fn add(&mut self, subject: &str, now: Timestamp) {
        let since = self.0.entry(subject.into()).or_default();
        if now.as_second().saturating_sub(*since) > LINGER / 2 {
            *since = now.as_second();
        }
    }

    /// `waiting` are the subjects whose copy waits, listed after this was read.
    pub fn align(&mut self, waiting: &BTreeSet<String>, now: Timestamp) {
        self.0.retain(|subject, since| waiting.contains(subject) || now.as_second().saturating_sub(*since) < LINGER);
        for subject in waiting {
            self.0.entry(subject.clone()).or_default();
        }
    }

    pub fn webhooks(&self, callee: &Callee, token: &str) -> Vec<Value> {
        let (mut groups, mut bytes) = (Vec::<BTreeMap<&str, i64>>::new(), 0);
        for (subject, since) in self.newest_that_fit() {
            bytes += size(subject);
            match groups.last_mut() {
                Some(last) if bytes <= BYTES_IN_WEBHOOK => _ = last.insert(subject, since),
                _ => {
                    groups.push(BTreeMap::from([(subject, since)]));
                    bytes = size(subject);
                }
            }
        }
        let webhook =
            |(index, names)| callee.in_secret(matching(index, names, callee), token, "/mutate/protect/returning");
        groups.iter().enumerate().map(webhook).collect()
    }

    fn newest_that_fit(&self) -> BTreeMap<&str, i64> {
        let mut all: Vec<(&str, i64)> = self.0.iter().map(|(subject, since)| (subject.as_str(), *since)).collect();
        all.sort_by_key(|(_, since)| std::cmp::Reverse(*since));
        let mut bytes = 0;
        let fits = |(subject, _): &(&str, i64)| {
            bytes += size(subject);
            bytes <= MAX_BYTES
        };
        all.into_iter().take_while(fits).collect()
    }
}

/// With its time and its punctuation.
fn size(subject: &str) -> usize {
    json!(subject).to_string().len() + 12
}

fn matching(index: usize, names: &BTreeMap<&str, i64>, callee: &Callee) -> Value {
    let (mut namespaces, mut resources) = (BTreeSet::new(), BTreeSet::new());
    for subject in names.keys() {
        let [namespace, group, kind, name] = subject.splitn(4, '/').collect::<Vec<_>>()[..] else { continue };
        // A Namespace is selected by its own labels, and any other cluster-scoped object always.
        namespaces.insert(if (group, kind) == ("", "Namespace") { name } else { namespace });
        resources.insert((group, kind::built_in(group, kind).map_or("*", |kind| &kind.plural)));
    }
    let rules = resources.iter().map(|(group, resource)| rule(Stage::Work.operations(), &[group], &[resource], "*"));
    json!({
        "name": format!("returning-{index}.holdfast.dev"),
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": callee.short_seconds,
        "rules": rules.collect::<Vec<_>>(),
        "namespaceSelector": {"matchExpressions": [{"key": NAME_LABEL, "operator": "In", "values": namespaces}]},
        "objectSelector": {"matchExpressions": [{"key": keys::PROTECT, "operator": "DoesNotExist"}]},
        "matchConditions": [
            {"name": "is-a-candidate", "expression": is_candidate(Stage::Work)},
            {"name": CONDITION, "expression": format!("{IS_LISTED}{}", json!(names))},
        ],
    })
}
