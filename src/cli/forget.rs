//! `holdfast forget`. It deletes a copy with the caller's own rights.

use anyhow::{Context, Result};
use kube::Client;

use super::copies::{NEEDS_RIGHTS, no_copy_of, shelf};
use super::named::Named;
use super::output::{self, Outcome};
use crate::cluster::discovery::Catalog;
use crate::services::copies::Target;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The objects whose copies to delete; they need not exist
    #[arg(value_name = "KIND/NAME", required = true)]
    objects: Vec<String>,
}

pub async fn run(args: &Args, client: &Client) -> Result<Outcome> {
    let (catalog, shelf) = (Catalog::fetch(client).await?, shelf(client).await);
    let mut all_found = true;
    for reference in &args.objects {
        let shelved = match Named::find(client, &catalog, reference) {
            Ok(named) => shelf.get_header(&named.target).await.context(NEEDS_RIGHTS)?,
            // A copy outlives its object's CRD too, and then goes by the name that `status` shows.
            Err(unknown) => {
                let all = shelf.list(None).await.context(NEEDS_RIGHTS)?;
                let is_named = |target: &Target| {
                    target.reference() == *reference
                        && ["", client.default_namespace()].contains(&target.namespace.as_str())
                };
                Some(
                    all.into_iter()
                        .find(|one| one.header().is_ok_and(|header| is_named(&header.target)))
                        .ok_or(unknown)?,
                )
            }
        };
        let Some(shelved) = shelved else {
            output::note(&no_copy_of(reference));
            all_found = false;
            continue;
        };
        shelf.remove(&shelved).await.with_context(|| format!("cannot delete the copy of {reference}"))?;
        output::line(&format!("{reference} has no copy any more"))?;
    }
    Ok(Outcome::success_if(all_found))
}
