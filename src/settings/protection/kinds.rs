//! The `kind` and `group` of an entry. They are read without asking a cluster, so an entry may come before its CRD.

use std::fmt;

use crate::base::kind::{self, Kind};
use crate::base::text::quoted;
use crate::fields::pattern::Shape;

/// Without a `group` these win over a custom kind of the same name, as in kubectl.
fn known_kinds() -> impl Iterator<Item = &'static Kind> {
    static PROTECTION: Kind = Kind::PROTECTION;
    kind::BUILT_IN.iter().chain([&PROTECTION])
}

/// Why no entry may name this kind.
fn refusal(kind: &Kind) -> Option<&'static str> {
    Some(match &*kind.name {
        "Pod" | "Endpoints" | "Event" | "ReplicaSet" | "ControllerRevision" | "EndpointSlice" | "Lease" => {
            "controllers must be able to write it while holdfast is down; name the object that it comes from"
        }
        "Protection" => "it could then block its own repair",
        _ if kind.group() == Kind::MUTATING_WEBHOOKS.group() => "the API server calls no webhook for it",
        _ if !kind.namespaced => "it belongs to no namespace; label it with holdfast.dev/protect instead",
        _ => return None,
    })
}

/// The kind that an entry names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub kind: String,
    /// `None` for a custom kind in whichever group has it.
    pub group: Option<String>,
    /// Known for the built-in kinds.
    pub resource: Option<&'static str>,
}

impl Target {
    /// The error has the key at fault, and the reason.
    pub(super) fn parse(kind: &str, group: Option<&str>) -> Result<Self, (&'static str, String)> {
        let is_word = kind.starts_with(|c: char| c.is_ascii_alphabetic())
            && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !is_word || kind.len() > 63 {
            return Err(("kind", format!("{} is no kind; write it as a manifest does, such as Secret", quoted(kind))));
        }
        let group = group.map(|group| if group == "core" { "" } else { group });
        let is_group =
            |text: &&str| text.len() <= 253 && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
        if let Some(text) = group.filter(|text| !is_group(text)) {
            return Err((
                "group",
                format!("{} is no API group; give it without a version, such as apps", quoted(text)),
            ));
        }
        // A custom group has a dot in it, so any other was meant for the built-in kind.
        let may_be = |known: &str| group.is_none_or(|group| group == known || !group.contains('.'));
        let is_named = |name: &str| name.eq_ignore_ascii_case(kind);
        let is_meant = |known: &&Kind| is_named(&known.name) || (is_named(&known.plural) && refusal(known).is_none());
        let Some(known) = known_kinds().filter(is_meant).find(|known| may_be(known.group())) else {
            return Ok(Self { kind: kind.into(), group: group.map(Into::into), resource: None });
        };
        let name = &known.name;
        if let Some(why) = refusal(known) {
            Err(("kind", format!("a Protection cannot cover the kind {name}: {why}")))
        } else if !is_named(name) {
            Err(("kind", format!("{} is no kind; did you mean {name}?", quoted(kind))))
        } else if group.is_some_and(|group| group != known.group()) {
            Err(("group", format!("the group of {name} is {}; it can be left out", quoted(known.group()))))
        } else {
            Ok(Self { kind: name.to_string(), group: Some(known.group().into()), resource: Some(&known.plural) })
        }
    }

    fn built_in(&self) -> Option<&'static Kind> {
        kind::built_in(self.group.as_ref()?, &self.kind)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group.as_ref().is_none_or(|own| own == group)
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        self.kind == other.kind && (self.group.is_none() || other.group.is_none() || self.group == other.group)
    }

    pub fn shape(&self) -> Shape {
        match self.resource {
            Some("secrets") => Shape::Secret,
            Some("configmaps") => Shape::ConfigMap,
            _ => Shape::Other,
        }
    }

    /// Whether Reload can restart its Pods.
    pub fn can_roll(&self) -> bool {
        self.built_in().is_some_and(Kind::can_roll)
    }

    /// Whether its objects may be called what a DNS name may not, such as `system:reader`.
    pub(super) fn has_free_names(&self) -> bool {
        self.built_in().is_some_and(Kind::has_free_names)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.group, self.resource) {
            (Some(group), None) if !group.is_empty() => write!(out, "{}.{group}", self.kind),
            _ => out.write_str(&self.kind),
        }
    }
}
