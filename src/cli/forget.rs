//! `holdfast forget`. It deletes a history with the caller's own rights.

use anyhow::{Context, Result};
use kube::Client;

use super::copies::{NEEDS_RIGHTS, copy_api, no_copy_of};
use super::named::Named;
use super::output::{self, Outcome};
use super::targets::with_slashes;
use crate::base::text::counted;
use crate::cluster::discovery::Catalog;
use crate::model::copy::Target;
use crate::services::copies::{CopyApi, Version};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The objects whose copies to delete, with every version; they need not exist
    #[arg(value_name = "KIND/NAME", required = true)]
    objects: Vec<String>,

    /// Say how many versions would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: &Args, client: &Client) -> Result<Outcome> {
    let (catalog, api) = (Catalog::fetch(client).await?, copy_api(client).await);
    let mut stored = api.list(None).await.context(NEEDS_RIGHTS)?;
    let mut all_found = true;
    for reference in &with_slashes(&args.objects)? {
        let target = match Named::find(client, &catalog, reference) {
            Ok(named) => named.target,
            Err(unknown) => of_a_lost_kind(&stored, reference, client.default_namespace()).ok_or(unknown)?,
        };
        let versions: Vec<Version> = stored.extract_if(.., |version| version.is_of(&target)).collect();
        if versions.is_empty() {
            output::note(&no_copy_of(&target));
            all_found = false;
        } else if args.dry_run {
            output::line(&format!("{reference} would lose {} of its copy", counted(versions.len(), "version")))?;
        } else {
            remove(&api, &versions).await.with_context(|| format!("cannot delete the copy of {reference}"))?;
            output::line(&format!("{reference} has no copy any more"))?;
        }
    }
    Ok(Outcome::success_if(all_found))
}

/// A copy outlives its object's CRD, and then goes by the name that `status` shows.
fn of_a_lost_kind(stored: &[Version], reference: &str, namespace: &str) -> Option<Target> {
    let mut targets = stored.iter().filter_map(|version| Some(version.header().ok()?.target));
    targets.find(|target| target.reference() == reference && ["", namespace].contains(&target.namespace.as_str()))
}

async fn remove(api: &CopyApi, versions: &[Version]) -> Result<()> {
    for version in versions {
        api.remove(version).await?;
    }
    Ok(())
}
