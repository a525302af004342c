//! The settings that a Protection gives to an object.

use std::collections::BTreeMap;

/// They are held as the text of the labels and annotations that a person would have set, so one parser reads both.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assigned {
    /// The Protection's name and uid.
    pub protection: String,
    pub uid: String,
    /// By the names in `keys`.
    pub settings: BTreeMap<&'static str, String>,
    /// The Protection only records what it would do.
    pub observes: bool,
}

impl Assigned {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    /// False if the Protection only asks for Reload.
    pub fn protects(&self) -> bool {
        self.settings.contains_key(super::keys::PROTECT)
    }
}
