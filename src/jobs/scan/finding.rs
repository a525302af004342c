//! What a scan finds: for each object, the fields at stake and their standing.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use serde_json::Value;

use super::judge::{Judge, Surroundings};
use crate::base::object::Object;
use crate::base::text::listed;
use crate::fields::pattern::Shape;
use crate::model::location::Location;
use crate::settings::protection::Protection;
use crate::settings::reload::is_reloadable;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Id {
    pub namespace: String,
    pub kind: String,
    pub group: String,
    pub name: String,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        let [namespace, kind, group, name] =
            [object.namespace(), object.kind(), object.group(), object.name()].map(String::from);
        Self { namespace, kind, group, name }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The renderer makes a new value each time.
    Generated,
    /// A generated annotation or label of a Pod template, which rolls the Pods at each sync.
    Checksum,
    /// Someone other than the deploy tool wrote it.
    Filled,
}

/// A field that a sync may change, before we know what protects it.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub location: Location,
    pub cause: Cause,
    pub evidence: String,
    /// The catches of keeping it, for a person to review.
    pub cautions: Vec<String>,
    /// Why keeping it would not help, or would do harm.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Standing {
    Protected {
        by: String,
    },
    /// At risk, and part of the Protection that `-o yaml` prints.
    Proposed,
    /// At risk, and left out of it.
    Withheld {
        why: String,
    },
}

#[derive(Debug, Serialize)]
pub struct Field {
    #[serde(skip)]
    pub location: Location,
    pub field: String,
    pub cause: Cause,
    pub evidence: String,
    #[serde(flatten)]
    pub standing: Standing,
    pub review: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub id: Id,
    /// Such as `secret/license`.
    pub object: String,
    pub fields: Vec<Field>,
    /// The Protection that names the object already, and the index of its entry.
    #[serde(skip)]
    pub named_by: Option<(String, usize)>,
    #[serde(skip)]
    pub can_reload: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gap {
    /// A kind, by its plural, or one object.
    pub what: String,
    pub why: String,
}

#[derive(Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// What could not be read, and so may hide anything.
    pub unreadable: Vec<Gap>,
    /// What this form of scan cannot see, and other remarks.
    pub notes: Vec<String>,
}

impl Report {
    pub fn count(&self, wanted: fn(&Standing) -> bool) -> usize {
        self.findings.iter().flat_map(|finding| &finding.fields).filter(|field| wanted(&field.standing)).count()
    }

    pub fn at_risk(&self) -> usize {
        self.count(|standing| !matches!(standing, Standing::Protected { .. }))
    }

    /// A sentence for each reason why something could not be read. It names them all, however many they are.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        self.unreadable.iter().for_each(|gap| by_reason.entry(&gap.why).or_default().push(&gap.what));
        by_reason
            .into_iter()
            .map(|(why, what)| format!("Not read ({why}), so not known to be safe: {}.", what.join(", ")))
    }

    /// A sentence for each thing that a proposal leaves out.
    pub fn omissions(&self) -> Vec<String> {
        let withheld = self.findings.iter().flat_map(|finding| {
            finding.reasons_withheld().into_iter().map(|why| format!("Not proposed: {}: {why}.", finding.title()))
        });
        self.gaps().chain(withheld).collect()
    }
}

impl Finding {
    /// `None` without suspects.
    pub fn of(object: &Value, suspects: Vec<Suspect>, around: &Surroundings<'_>) -> Option<Self> {
        if suspects.is_empty() {
            return None;
        }
        let judge = Judge::of(object, around);
        let (mut fields, mut spellings) = (Vec::new(), HashSet::new());
        for suspect in suspects {
            let field = suspect.location.spelling(Shape::of(object));
            // One spelling with [*] stands for that field of every item.
            if !spellings.insert(field.clone()) {
                continue;
            }
            let standing = judge.standing(&suspect);
            let Suspect { location, cause, evidence, cautions: mut review, .. } = suspect;
            if location.item_spelt_widely(object).is_some() {
                review.push("the list's items have no name, so this field is kept in each of them, by position".into());
            }
            fields.push(Field { location, field, cause, evidence, standing, review });
        }
        let named_by = around.guards.assigned(object).and_then(|assigned| {
            let protection = Protection::read(around.guards.written(object.namespace(), &assigned.protection)?);
            Some((assigned.protection, protection.entries.iter().find(|entry| entry.names(object))?.index))
        });
        Some(Self {
            id: Id::of(object),
            object: object.reference(),
            fields,
            named_by,
            can_reload: is_reloadable(object),
        })
    }

    /// `secret/license in shop`
    pub fn title(&self) -> String {
        if self.id.namespace.is_empty() {
            self.object.clone()
        } else {
            format!("{} in {}", self.object, self.id.namespace)
        }
    }

    pub fn proposed(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.standing == Standing::Proposed)
    }

    /// Each reason once, after the fields that it is about.
    pub fn reasons_withheld(&self) -> Vec<String> {
        let mut reasons: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for field in &self.fields {
            if let Standing::Withheld { why } = &field.standing {
                reasons.entry(why).or_default().push(&field.field);
            }
        }
        let sentence = |(why, fields): (&str, Vec<&str>)| {
            if fields.len() == self.fields.len() { why.into() } else { format!("{}: {why}", listed(fields)) }
        };
        reasons.into_iter().map(sentence).collect()
    }
}
