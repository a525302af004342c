//! The settings in force for one change.

use std::borrow::Cow;

use serde_json::Value;

use crate::base::text::fingerprint;
use crate::fields::pattern::Shape;
use crate::settings::assigned::Assigned;
use crate::settings::keys;
use crate::settings::protect::{Mode, OnDelete, Settings, revision};

/// Longer `fields` are noted in the ledger by their fingerprint.
const MAX_NOTED_FIELDS_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Label,
    /// By its name.
    Protection(String),
    /// This write removes the label. It is judged as under `disabled`, so that what it overwrites still shows.
    Ending,
}

pub struct Policy {
    /// The incoming settings, with `put_back` as stored.
    pub settings: Settings,
    pub source: Source,
    /// The text of `fields`.
    pub fields: String,
    /// Settings that the write dropped, or a revision that it lowered.
    pub put_back: Vec<&'static str>,
    pub raises_revision: bool,
    /// Its Protection only records what would be done.
    pub observes: bool,
}

/// What a delete of `object` would do. `None` if it is not protected.
pub fn on_delete(object: &Value, assigned: Option<&Assigned>) -> Option<OnDelete> {
    Policy::of(object, assigned).map(|policy| policy.on_delete())
}

impl Policy {
    /// Of an object as it stands. `None` if it is not protected.
    pub fn of(object: &Value, assigned: Option<&Assigned>) -> Option<Self> {
        Self::read(Shape::of(object), keys::getter(object), assigned)
    }

    /// `stored` is null in a CREATE. `None` if the object is protected neither before nor after.
    pub fn for_write(stored: &Value, incoming: &Value, by_hand: bool, assigned: Option<&Assigned>) -> Option<Self> {
        let (before, now) = (keys::getter(stored), keys::getter(incoming));
        let assigned = assigned.filter(|assigned| assigned.get(keys::PROTECT).is_some());
        let was_protected = before(keys::PROTECT).is_some() || (assigned.is_some() && !stored.is_null());
        let put_back = if was_protected { settings_to_put_back(stored, incoming, by_hand) } else { Vec::new() };
        let effective = |key: &str| if put_back.contains(&key) { before(key) } else { now(key) };
        let Some(policy) = Self::read(Shape::of(incoming), effective, assigned) else {
            let last = Self::of(stored, None)?;
            let settings = Settings { mode: Mode::Disabled, problems: Vec::new(), ..last.settings };
            return Some(Self { settings, source: Source::Ending, ..last });
        };
        let revisions = revision(before(keys::REVISION)).zip(revision(effective(keys::REVISION)));
        let raises_revision = was_protected && revisions.is_some_and(|(before, now)| now > before);
        Some(Self { put_back, raises_revision, ..policy })
    }

    /// An object's own label wins. Without one, a Protection's settings stand before the object's annotations.
    fn read<'a>(shape: Shape, own: impl Fn(&str) -> Option<&'a str>, assigned: Option<&'a Assigned>) -> Option<Self> {
        let assigned = assigned.filter(|_| own(keys::PROTECT).is_none());
        let setting = |key: &'static str| assigned.and_then(|assigned| assigned.get(key)).or_else(|| own(key));
        Some(Self {
            settings: Settings::read(shape, setting)?,
            source: assigned.map_or(Source::Label, |assigned| Source::Protection(assigned.protection.clone())),
            fields: setting(keys::FIELDS).unwrap_or_default().into(),
            put_back: Vec::new(),
            raises_revision: false,
            observes: assigned.is_some_and(|assigned| assigned.observes),
        })
    }

    pub fn on_delete(&self) -> OnDelete {
        if self.settings.mode == Mode::Disabled { OnDelete::Allow } else { self.settings.on_delete }
    }

    /// What the ledger notes of a Protection's `fields`. `None` under a label.
    pub fn assigned_fields(&self) -> Option<Cow<'_, str>> {
        match self.source {
            Source::Protection(_) if self.fields.len() <= MAX_NOTED_FIELDS_BYTES => Some(self.fields.as_str().into()),
            Source::Protection(_) => Some(format!("#{}", fingerprint(&self.fields)).into()),
            Source::Label | Source::Ending => None,
        }
    }
}

fn settings_to_put_back(stored: &Value, incoming: &Value, by_hand: bool) -> Vec<&'static str> {
    let ends = match (Mode::of(stored), Mode::of(incoming)) {
        (_, Some(mode)) => mode == Mode::Disabled,
        (Some(mode), None) => by_hand || mode == Mode::Disabled,
        (None, None) => false,
    };
    if ends {
        return Vec::new();
    }
    let (stored, incoming) = (keys::getter(stored), keys::getter(incoming));
    let needs_putting_back = |key: &&'static str| {
        let Some(before) = stored(key) else { return false };
        let now = incoming(key);
        // Not even by hand: the next re-apply would then count as a raise.
        let lowered = *key == keys::REVISION
            && revision(Some(before)).zip(revision(now)).is_some_and(|(before, now)| now < before);
        lowered || (now.is_none() && !by_hand && !before.trim().is_empty())
    };
    keys::PROTECT_SETTINGS.into_iter().filter(needs_putting_back).collect()
}
