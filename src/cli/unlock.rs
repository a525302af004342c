//! `holdfast unlock`: lets the next write change a protected field.

use anyhow::{Context, Result, bail};
use kube::Client;
use serde_json::json;

use super::field_names::{all_of, choose, group_by_object};
use super::named::Named;
use super::output::{self, Outcome};
use crate::base::object::Object;
use crate::base::text::{listed, quoted};
use crate::cluster::discovery::Catalog;
use crate::fields::managed::UNLOCK_MANAGER;
use crate::jobs::protect::Summary;
use crate::settings::{keys, protect};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A key of a Secret or ConfigMap, or the path of any protected field, as holdfast status shows it
    #[arg(value_name = "KIND/NAME:KEY", required = true)]
    fields: Vec<String>,
}

pub async fn run(args: &Args, client: &Client) -> Result<Outcome> {
    let catalog = Catalog::fetch(client).await?;
    // Every argument is checked before anything is written.
    let mut unlocks = Vec::new();
    for (reference, keys) in group_by_object(&args.fields)? {
        let named = Named::find(client, &catalog, reference)?;
        let object = named.object().await?.with_context(|| named.not_found())?;
        let summary = Summary::of(&object, named.assigned(&object).await?.as_ref())
            .with_context(|| format!("{reference} is not protected, so there is nothing to unlock"))?;
        let protected: Vec<String> = summary.fields.into_iter().map(|field| field.field).collect();
        if keys.is_empty() {
            bail!("name what to unlock, as in {reference}:KEY; its protected fields are: {}", all_of(&protected));
        }
        let fields = choose(&protected, &object, &keys).map_err(|key| {
            anyhow::anyhow!(
                "{reference} has no protected field {}; its protected fields are: {}",
                quoted(key),
                all_of(&protected)
            )
        })?;
        unlocks.push((named, fields));
    }
    for (named, fields) in unlocks {
        unlock(&named, &fields).await?;
        output::line(&format!(
            "{} unlocked {}: the next write that brings another value lands",
            named.reference,
            listed(&fields)
        ))?;
    }
    Ok(Outcome::Success)
}

async fn unlock(named: &Named<'_>, fields: &[String]) -> Result<()> {
    let written = named
        .write(UNLOCK_MANAGER, |object| {
            let mut all = protect::unlocked(keys::get(object, keys::UNLOCK));
            all.extend(fields.iter().map(String::as_str));
            all.sort_unstable();
            all.dedup();
            json!({"metadata": {"annotations": {keys::UNLOCK: all.join("\n")}}})
        })
        .await?;
    // The webhook leaves the annotation without an owner, and honours no other.
    let summary = Summary::of(&written, named.assigned(&written).await?.as_ref());
    let is_unlocked =
        |name: &String| summary.iter().flat_map(|all| &all.fields).any(|one| one.unlocked && one.field == *name);
    if !fields.iter().all(is_unlocked) {
        bail!("{} was not unlocked, since holdfast did not see the write; run holdfast status", written.reference());
    }
    Ok(())
}
