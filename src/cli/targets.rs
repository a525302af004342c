//! `KIND/NAME` on the command line.

use anyhow::{Context, Result};

use crate::base::kind::Kind;
use crate::base::text::quoted;
use crate::cluster::discovery::Catalog;

pub fn split_reference(text: &str) -> Result<(&str, &str)> {
    let parts = text
        .split_once('/')
        .filter(|(kind, name)| !kind.is_empty() && !matches!(*name, "" | "." | "..") && !name.contains('/'));
    parts.with_context(|| format!("{} is not of the form KIND/NAME, such as deployment/shop", quoted(text)))
}

pub fn kind_named<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Kind> {
    catalog
        .named(name)
        .with_context(|| format!("the cluster has no kind {}; kubectl api-resources lists them", quoted(name)))
}
