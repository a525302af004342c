//! `holdfast status`.

mod text;

use anyhow::Result;
use jiff::Timestamp;
use kube::Client;

use super::output::{self, Outcome, Output};
use super::targets::{kind_named, split_reference};
use crate::cluster::discovery::Catalog;
use crate::report::{self, Report};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// One object, with its Pods and holdfast's Events about it
    #[arg(value_name = "KIND/NAME")]
    object: Option<String>,

    /// Every namespace, and cluster-scoped objects
    #[arg(short = 'A', long, conflicts_with = "object")]
    all_namespaces: bool,

    #[command(flatten)]
    output: Output,
}

pub async fn run(args: &Args, client: &Client) -> Result<Outcome> {
    let catalog = Catalog::fetch(client).await?;
    let wanted = match args.object.as_deref().map(split_reference).transpose()? {
        Some((kind, name)) => Some((kind_named(&catalog, kind)?, name)),
        None => None,
    };
    let namespace = (!args.all_namespaces).then_some(client.default_namespace());
    let report = report::gather(client, &catalog, namespace, wanted).await?;
    if !report.is_missing {
        print(&report, args)?;
        return Ok(Outcome::success_if(report.is_all_well()));
    }
    if !report.events.is_empty() || report.copies.as_ref().is_some_and(|copies| !copies.is_empty()) {
        print(&report, args)?;
    }
    let reference = args.object.as_deref().unwrap_or_default();
    output::note(&format!("{reference} not found in the namespace {}", client.default_namespace()));
    Ok(Outcome::Finding)
}

fn print(report: &Report, args: &Args) -> std::io::Result<()> {
    if args.output.is_json() {
        output::json(report)
    } else {
        text::print(report, args.object.as_deref(), Timestamp::now())
    }
}
