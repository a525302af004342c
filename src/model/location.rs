//! Where a field is in an object, and how Protect and Argo CD spell that.

use std::fmt::Write;

use serde_json::Value;

use crate::base::object::{LAST_APPLIED, Object};
use crate::fields::pattern::{self, Pattern, Segment, Shape};
use crate::fields::{Field, Pair, resolve};
use crate::model::needs;
use crate::settings::keys;

/// What may tell a list's items apart, best first. These get printed, so none is a likely home of a secret.
const IDENTITIES: [&str; 5] = ["name", "port", "containerPort", "mountPath", "host"];

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    /// Without an identity, the item is spelt `[*]`.
    Item {
        index: usize,
        identity: Option<(&'static str, Value)>,
    },
}

impl Step {
    /// The step to `list[index]`, by an identity that `other`, the same item in another version, has too.
    pub fn to_item(list: &[Value], index: usize, other: &Value) -> Self {
        let identifies = |key: &&str| {
            let value = &other[*key];
            is_spellable(value) && list.iter().position(|item| item[*key] == *value) == Some(index)
        };
        Self::Item { index, identity: IDENTITIES.into_iter().find(identifies).map(|key| (key, other[key].clone())) }
    }

    pub fn follow<'v>(&self, parent: &'v Value) -> Option<&'v Value> {
        match self {
            Self::Key(key) => parent.get(key),
            Self::Item { identity: Some((key, value)), .. } => parent.items().iter().find(|item| item[*key] == *value),
            Self::Item { index, identity: None } => parent.get(index),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location(pub Vec<Step>);

impl Location {
    pub fn of_keys(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Step::Key((*key).into())).collect())
    }

    pub fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn find<'v>(&self, object: &'v Value) -> Option<&'v Value> {
        self.0.iter().try_fold(object, |parent, step| step.follow(parent))
    }

    /// The value nearest to it that `object` has on the way there.
    pub fn nearest<'v>(&self, object: &'v Value) -> &'v Value {
        let (Ok(nearest) | Err(nearest)) =
            self.0.iter().try_fold(object, |parent, step| step.follow(parent).ok_or(parent));
        nearest
    }

    /// Whether this is the key that tells its list item from the others.
    pub fn is_an_identity(&self) -> bool {
        matches!(&self.0[..], [.., Step::Item { identity: Some((identity, _)), .. }, Step::Key(key)] if identity == key)
    }

    /// The steps as keys, with an empty one for each list item.
    pub fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|step| if let Step::Key(key) = step { key.as_str() } else { "" }).collect()
    }

    /// Whether this is something that a manifest sets, rather than the server's or holdfast's own bookkeeping.
    pub fn is_content(&self) -> bool {
        match self.keys()[..] {
            ["apiVersion" | "kind" | "status", ..] => false,
            ["metadata", section, ..] if section != "labels" && section != "annotations" => false,
            [.., "labels" | "annotations", key] => !key.contains(keys::PREFIX) && key != LAST_APPLIED,
            _ => true,
        }
    }

    /// The key, if this is one of a Secret's or ConfigMap's.
    pub fn data_key(&self, shape: Shape) -> Option<&str> {
        match self.keys()[..] {
            [map, key] if shape.data_maps().contains(&map) => Some(key),
            _ => None,
        }
    }

    /// Whether this is an annotation or label that `object` gives to its Pods. Charts change one to roll them.
    pub fn marks_pods(&self, object: &Value) -> bool {
        let keys = self.keys();
        match needs::template_path(object) {
            Some(template) => matches!(keys.strip_prefix(template), Some(["metadata", "annotations" | "labels", _])),
            None => matches!(
                keys[..],
                [_, .., "template", "metadata", "annotations", _]
                    | [_, .., "podMetadata", "annotations", _]
                    | [_, .., "podAnnotations", _]
            ),
        }
    }

    /// If its spelling names the same field of other list items too, the item that it cannot single out.
    pub fn item_spelt_widely<'v>(&self, object: &'v Value) -> Option<&'v Value> {
        let mut parent = object;
        for step in &self.0 {
            let child = step.follow(parent)?;
            if matches!(step, Step::Item { identity: None, .. }) && parent.items().len() > 1 {
                return Some(child);
            }
            parent = child;
        }
        None
    }

    /// As an item of `holdfast.dev/fields`.
    pub fn spelling(&self, shape: Shape) -> String {
        let is_data_key = self.data_key(shape).is_some();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_' || (c == '.' && is_data_key);
        let mut text = String::new();
        for step in &self.0 {
            let _ = match step {
                Step::Key(key) if key.is_empty() || !key.chars().all(is_plain) => write!(text, "[{}]", json(key)),
                Step::Key(key) => write!(text, "{}{key}", if text.is_empty() { "" } else { "." }),
                Step::Item { identity: Some((key, value)), .. } => write!(text, "[{key}={}]", bare(value)),
                Step::Item { identity: None, .. } => write!(text, "[*]"),
            };
        }
        text
    }

    /// Whether Protect reads the spelling back as this very field.
    pub fn can_be_spelt(&self, object: &Value) -> bool {
        let shape = Shape::of(object);
        pattern::parse(&self.spelling(shape), shape).is_ok_and(|pattern| self.among(pattern, object).is_some())
    }

    /// As Protect sees it. `None` if `object` lacks it.
    pub fn field_of<'v>(&self, object: &'v Value) -> Option<Field<'v>> {
        let segment = |step: &Step| match step {
            Step::Key(key) => Segment::Key(key.clone()),
            Step::Item { identity: Some((key, value)), .. } => Segment::Item(vec![((*key).into(), bare(value))]),
            Step::Item { identity: None, .. } => Segment::Any,
        };
        self.among(self.0.iter().map(segment).collect(), object)
    }

    /// This field, if it is one of those that `pattern` names.
    fn among<'v>(&self, pattern: Pattern, object: &'v Value) -> Option<Field<'v>> {
        let own = self.find(object)?;
        let named = resolve(&[pattern], Pair::same(object), Shape::of(object))?;
        named.into_iter().find(|field| field.values.stored.is_some_and(|value| std::ptr::eq(value, own)))
    }

    /// RFC 6901. `None` inside a list, where a position would not last.
    pub fn json_pointer(&self) -> Option<String> {
        let token = |step: &Step| match step {
            Step::Key(key) => Some(format!("/{}", key.replace('~', "~0").replace('/', "~1"))),
            Step::Item { .. } => None,
        };
        self.0.iter().map(token).collect()
    }

    pub fn jq_path(&self) -> String {
        let filter = |step: &Step| match step {
            Step::Key(key)
                if key.starts_with(char::is_alphabetic) && key.bytes().all(|c| c.is_ascii_alphanumeric()) =>
            {
                format!(".{key}")
            }
            Step::Key(key) => format!(".{}", json(key)),
            Step::Item { identity: Some((key, value)), .. } => format!("[]? | select(.{key} == {value}) | "),
            Step::Item { identity: None, .. } => "[]?".into(),
        };
        self.0.iter().map(filter).collect::<String>().trim_end_matches(" | ").into()
    }
}

/// Whether `[key=value]` can hold it.
fn is_spellable(value: &Value) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || " -_./:@+()".contains(c);
    value.is_i64()
        || value.as_str().is_some_and(|text| !text.is_empty() && text == text.trim() && text.chars().all(is_plain))
}

fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn json(text: &str) -> String {
    Value::from(text).to_string()
}
