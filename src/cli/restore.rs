//! `holdfast restore`. It reads the copy with the caller's own rights, and prints no value.

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use kube::Client;
use serde_json::{Map, Value};

use super::copies::{NEEDS_RIGHTS, no_copy_of, shelf};
use super::field_names::{all_of, choose, group_by_object};
use super::named::Named;
use super::output::{self, Outcome};
use crate::base::json::unfolded_text;
use crate::base::object::Object;
use crate::base::text::{listed, quoted};
use crate::cluster::discovery::Catalog;
use crate::fields::managed::RESTORE_MANAGER;
use crate::fields::pattern::Shape;
use crate::fields::{Finder, Pair, with_values_of};
use crate::services::copies::{Copy, Shelf};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The object; with keys or paths, only those
    #[arg(value_name = "KIND/NAME[:KEY]", required = true)]
    objects: Vec<String>,

    /// Say which fields would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: &Args, client: &Client) -> Result<Outcome> {
    let (catalog, shelf) = (Catalog::fetch(client).await?, shelf(client).await);
    let mut all_found = true;
    for (reference, keys) in group_by_object(&args.objects)? {
        let named = Named::find(client, &catalog, reference)?;
        let Some(copy) = valid_copy(&shelf, &named).await? else {
            output::note(&no_copy_of(reference));
            all_found = false;
            continue;
        };
        let fields = if keys.is_empty() { Ok(copy.fields.clone()) } else { choose(&copy.fields, &copy.object, &keys) };
        let fields = fields.map_err(|key| {
            anyhow!("the copy of {reference} has no {}; it holds: {}", quoted(key), all_of(&copy.fields))
        })?;
        put_back(named.in_version(copy.object.api_version()), &copy, &fields, args.dry_run).await?;
    }
    Ok(Outcome::success_if(all_found))
}

async fn valid_copy(shelf: &Shelf, named: &Named<'_>) -> Result<Option<Copy>> {
    let Some(shelved) = shelf.get(&named.target).await.context(NEEDS_RIGHTS)? else { return Ok(None) };
    let namespace =
        shelf.namespace_of(&named.target).await.context("cannot check that the copy is of this namespace")?;
    let unusable = || format!("cannot use the copy of {}; holdfast forget deletes it", named.reference);
    if !shelved.header().with_context(unusable)?.is_valid(namespace.uid(), Timestamp::now()) {
        return Ok(None);
    }
    let copy = shelved.open().with_context(unusable)?;
    Ok(Some(Copy { object: crate::base::object::parse(&unfolded_text(&copy.object)).with_context(unusable)?, ..copy }))
}

async fn put_back(named: Named<'_>, copy: &Copy, fields: &[String], dry_run: bool) -> Result<()> {
    let reference = named.reference;
    let Some(current) = named.object().await? else {
        bail!("{}; the copy holds only its guarded values, so apply its manifest first", named.not_found());
    };
    let changing = differing(copy, fields, &current);
    if changing.is_empty() {
        return Ok(output::line(&format!("{reference} already holds the saved values"))?);
    }
    if dry_run {
        return Ok(output::line(&format!("{reference} would get back {}", listed(changing)))?);
    }
    let patch = |current: &Value| merge_patch(current, &with_values_of(&copy.object, fields, current));
    let written = named.write(RESTORE_MANAGER, patch).await?;
    let missing = differing(copy, fields, &written);
    if !missing.is_empty() {
        bail!("{reference} did not take {}; if it has holdfast.dev/writers, run this as one of them", listed(missing));
    }
    Ok(output::line(&format!("{reference} restored {}", listed(changing)))?)
}

fn differing<'a>(copy: &Copy, fields: &'a [String], object: &Value) -> Vec<&'a String> {
    let mut finder = Finder::new(Pair::new(&copy.object, object), Shape::of(object));
    fields.iter().filter(|name| finder.named(name).is_none_or(|field| field.values.changed())).collect()
}

fn merge_patch(before: &Value, after: &Value) -> Value {
    if !before.is_object() || !after.is_object() {
        return after.clone();
    }
    let removed =
        before.entries().filter(|(key, _)| after.get(key).is_none()).map(|(key, _)| (key.clone(), Value::Null));
    let changed = after.entries().filter(|(key, value)| before.get(key) != Some(value));
    removed
        .chain(changed.map(|(key, value)| (key.clone(), merge_patch(&before[key], value))))
        .collect::<Map<_, _>>()
        .into()
}
