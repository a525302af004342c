//! What `restore` and `forget` share.

use kube::Client;

use crate::services::copies::Shelf;
use crate::services::install;

pub const NEEDS_RIGHTS: &str = "cannot read the copy, which takes the right to get Secrets in holdfast's namespace";

pub async fn shelf(client: &Client) -> Shelf {
    Shelf::new(client, &install::find_namespace(client).await)
}

pub fn no_copy_of(reference: &str) -> String {
    format!("There is no copy of {reference}; holdfast status lists the copies.")
}
