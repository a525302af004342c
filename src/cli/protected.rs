//! What `unlock`, `restore` and `forget` share: `KIND/NAME:KEY` on the command line, writing that object, and
//! finding its copy.

use anyhow::{Context, Result};
use kube::Client;
use serde_json::Value;

use super::install;
use super::targets::{kind_named, split_reference};
use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::base::text::quoted;
use crate::cluster::Api;
use crate::cluster::discovery::Catalog;
use crate::fields::pattern::{self, Shape};
use crate::fields::{Pair, resolve};
use crate::services::copies::{Shelf, Target};
use crate::services::protections::{Stored, assigned_by};
use crate::settings::assigned::Assigned;
use crate::settings::{keys, protect};

const ATTEMPTS: usize = 5;
const FIELDS_SHOWN: usize = 200;
pub const NEEDS_RIGHTS: &str = "cannot read the copy, which takes the right to get Secrets in holdfast's namespace";

pub async fn shelf(client: &Client) -> Shelf {
    Shelf::new(client, &install::find_namespace(client).await)
}

pub fn no_copy_of(reference: &str) -> String {
    format!("There is no copy of {reference}; holdfast status lists the copies.")
}

/// Each object once, with its keys. An argument without a slash is one more key of the object before it.
pub fn group_by_object(arguments: &[String]) -> Result<Vec<(&str, Vec<&str>)>> {
    let (mut objects, mut last): (Vec<(&str, Vec<&str>)>, _) = (Vec::new(), None);
    for argument in arguments {
        // A path may hold anything between its brackets.
        let start = argument.split('[').next().unwrap_or_default();
        let (reference, keys) = match start.rfind(':') {
            _ if !start.contains('/') => (last, argument.as_str()),
            Some(colon) => (Some(&argument[..colon]), &argument[colon + 1..]),
            None => (Some(argument.as_str()), ""),
        };
        let reference = reference.with_context(|| format!("{} is not of the form KIND/NAME:KEY", quoted(argument)))?;
        last = Some(reference);
        match objects.iter_mut().find(|(known, _)| *known == reference) {
            Some((_, known_keys)) => known_keys.extend(protect::unlocked(Some(keys))),
            None => objects.push((reference, protect::unlocked(Some(keys)))),
        }
    }
    Ok(objects)
}

/// Those of `fields` that `keys` mean. The error is a key that means none.
pub fn choose<'k>(fields: &[String], object: &Value, keys: &[&'k str]) -> Result<Vec<String>, &'k str> {
    let shape = Shape::of(object);
    let mut chosen = Vec::new();
    for key in keys {
        let mut spellings: Vec<String> = shape.data_maps().iter().map(|map| format!("{map}.{key}")).collect();
        spellings.push((*key).to_owned());
        for text in spellings.clone() {
            let found =
                pattern::parse(&text, shape).ok().and_then(|pattern| resolve(&[pattern], Pair::same(object), shape));
            spellings.extend(found.into_iter().flatten().map(|field| field.name));
        }
        let before = chosen.len();
        chosen.extend(fields.iter().filter(|field| spellings.contains(field)).cloned());
        if chosen.len() == before {
            return Err(key);
        }
    }
    // These change together or not at all.
    let tls = ["data.tls.crt", "data.tls.key", "data.ca.crt"];
    if chosen.iter().any(|field| tls[..2].contains(&field.as_str())) {
        chosen.extend(fields.iter().filter(|field| tls.contains(&field.as_str())).cloned());
    }
    chosen.sort();
    chosen.dedup();
    Ok(chosen)
}

pub fn all_of(fields: &[String]) -> String {
    match fields.len() {
        0 => "none".into(),
        1..=FIELDS_SHOWN => fields.join(", "),
        count => format!("{} and {} more", fields[..FIELDS_SHOWN].join(", "), count - FIELDS_SHOWN),
    }
}

/// An object that the command line names. It may not exist.
pub struct Named<'a> {
    pub reference: &'a str,
    pub target: Target,
    client: &'a Client,
    kind: Kind,
}

impl<'a> Named<'a> {
    pub fn find(client: &'a Client, catalog: &Catalog, reference: &'a str) -> Result<Self> {
        let (kind, name) = split_reference(reference)?;
        let kind = kind_named(catalog, kind)?.clone();
        Ok(Self { reference, target: Target::named(&kind, client.default_namespace(), name), client, kind })
    }

    /// Another version may spell the fields otherwise.
    pub fn in_version(mut self, api_version: &str) -> Self {
        self.kind.api_version = api_version.to_owned().into();
        self
    }

    pub async fn object(&self) -> Result<Option<Value>> {
        Ok(self.api().get(&self.target.name).await?)
    }

    pub fn not_found(&self) -> String {
        match self.target.namespace.as_str() {
            "" => format!("{} not found", self.reference),
            namespace => format!("{} not found in the namespace {namespace}", self.reference),
        }
    }

    pub async fn assigned(&self, object: &Value) -> Result<Option<Assigned>> {
        if object.label(keys::PROTECT).is_some() || !self.kind.namespaced {
            return Ok(None);
        }
        let protections = Stored::list(self.client, Some(&self.target.namespace)).await;
        Ok(assigned_by(&protections.context("cannot tell whether a Protection names it")?, object))
    }

    /// Sends the merge patch that `change` makes of the current object, and returns what was stored.
    pub async fn write(&self, manager: &str, change: impl Fn(&Value) -> Value) -> Result<Value> {
        let mut attempts = 1;
        loop {
            let current = self.object().await?.with_context(|| self.not_found())?;
            let mut patch = change(&current);
            object::set(&mut patch, &["metadata", "resourceVersion"], current.resource_version().into());
            match self.api().merge_as(&self.target.name, &patch, manager).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                // The API server quotes the value that it finds invalid.
                Err(error) if error.code == 422 => anyhow::bail!(
                    "the API server finds {} invalid with this change; it may be locked against changes",
                    self.reference
                ),
                written => return written.with_context(|| format!("cannot write {}", self.reference)),
            }
        }
    }

    fn api(&self) -> Api {
        Api::new(self.client, &self.kind, Some(&self.target.namespace))
    }
}
