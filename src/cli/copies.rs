//! What `restore` and `forget` share.

use kube::Client;

use crate::model::copy::Target;
use crate::services::copies::CopyApi;
use crate::services::install;

pub const NEEDS_RIGHTS: &str =
    "cannot read the copies, which takes the right to list and get Secrets in holdfast's namespace";

pub async fn copy_api(client: &Client) -> CopyApi {
    CopyApi::new(client, &install::find_namespace(client).await)
}

pub fn no_copy_of(target: &Target) -> String {
    format!("There is no copy of {}; holdfast status -A lists the copies.", target.arguments())
}
