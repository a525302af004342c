//! What a user can do when a copy cannot be saved or read.

use crate::base::text::shell_word;
use crate::services::copies::{Failure, Target};

pub fn way_on(failure: &Failure, target: &Target) -> String {
    let start_afresh = format!("to start afresh, run holdfast forget {}", arguments(target));
    match failure {
        Failure::NoCluster => "Give holdfast a kubeconfig or a ServiceAccount".into(),
        _ if failure.lacks_rights() => "Install holdfast's rights for copies (holdfast-copies)".into(),
        Failure::TooSlow | Failure::Api(_) | Failure::Panicked => "Try again".into(),
        Failure::Corrupt(_) => format!("Bring the copy back from a backup, or {start_afresh}"),
        Failure::MayNotRead => format!("Create it as a user who may get it, or {start_afresh}"),
        Failure::SentByAPod => "If that Pod relays the API server's calls, run it in kube-system".into(),
        Failure::TooLarge => "Name fewer fields in holdfast.dev/fields".into(),
        Failure::OverQuota(_) => "Remove copies with holdfast forget, or raise --copy-quota or --copy-quota-mib".into(),
    }
}

/// For `holdfast restore` and `holdfast forget`.
pub fn arguments(target: &Target) -> String {
    let object = shell_word(&target.reference());
    if target.namespace.is_empty() { object } else { format!("{object} -n {}", target.namespace) }
}
