//! What a user can do when a copy cannot be saved or read.

use crate::model::copy::{Target, Unusable};
use crate::services::copies::Failure;

pub fn remedy(failure: &Failure, target: &Target) -> String {
    let start_afresh = format!("to start afresh, run holdfast forget {}", target.arguments());
    match failure {
        Failure::NoCluster => "Give holdfast a kubeconfig or a ServiceAccount".into(),
        Failure::LacksRights(_) => "Install holdfast's rights for copies (holdfast-copies)".into(),
        Failure::ResourceQuota(_) => "Raise that ResourceQuota, or remove copies with holdfast forget".into(),
        Failure::TooSlow | Failure::Api(_) | Failure::Panicked => "Try again".into(),
        Failure::Unusable(Unusable::Corrupt(_)) => format!("Bring the copy back from a backup, or {start_afresh}"),
        Failure::Unusable(Unusable::TooLarge) => "Name fewer fields in holdfast.dev/fields".into(),
        Failure::MayNotRead => format!("Create it as a user who may get it, or {start_afresh}"),
        Failure::SentByAPod => "If that Pod relays the API server's calls, run it in kube-system".into(),
        Failure::OverQuota(_) => "Remove copies with holdfast forget, or raise --copy-quota or --copy-quota-mib".into(),
    }
}
