//! An object that the command line names: reading it, and writing to it.

use anyhow::{Context, Result};
use kube::Client;
use serde_json::Value;

use super::targets::{kind_named, split_reference};
use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::cluster::Api;
use crate::cluster::discovery::Catalog;
use crate::services::copies::Target;
use crate::services::protections::{Stored, assigned_by};
use crate::settings::assigned::Assigned;
use crate::settings::keys;

const ATTEMPTS: usize = 5;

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
