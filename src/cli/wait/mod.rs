//! `holdfast wait`: which objects to wait for.

mod board;
mod polling;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::Client;
use tokio::time::{Instant, sleep, timeout_at};

pub use polling::{Waited, wait};

use super::files::objects_in_files;
use super::output::{self, Outcome, Output};
use super::targets::{kind_named, split_reference};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::discovery::Catalog;
use crate::cluster::{Api, Error, Selector};
use crate::jobs::rollout::Target;
use crate::settings::duration;

const POLL: Duration = Duration::from_millis(500);
/// How far past `--timeout` a slow API server may keep us.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true).args(["objects", "selector", "files"]))]
pub struct Args {
    /// KIND/NAME for one object; with -l, the kinds to search (by default workloads and Jobs)
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<String>,

    /// The objects that match this label selector
    #[arg(short = 'l', long)]
    selector: Option<String>,

    /// The objects in these files or folders; - is stdin
    #[arg(short, long = "filename", value_name = "PATH", num_args = 1..)]
    files: Vec<PathBuf>,

    /// With -l, search every namespace
    #[arg(short = 'A', long, requires = "selector")]
    all_namespaces: bool,

    #[command(flatten)]
    patience: Patience,

    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Args)]
pub struct Patience {
    /// How long to wait; 0s checks once
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    pub timeout: Duration,
}

pub async fn run(args: &Args, client: &Client) -> Result<Outcome> {
    let deadline = Instant::now() + args.patience.timeout;
    let catalog = in_time(deadline, Catalog::fetch(client)).await?;
    let (mut targets, kinds) = named_targets(args, client, &catalog)?;
    if let Some(labels) = &args.selector {
        let namespace = (!args.all_namespaces).then_some(client.default_namespace());
        let named = targets.len();
        loop {
            for kind in &kinds {
                let (api, selector) = (
                    Api::new(client, kind, namespace),
                    Selector { labels, metadata_only: true, ..Selector::default() },
                );
                let found = in_time(deadline, api.list(selector)).await?;
                targets.extend(found.iter().map(|object| Target::new(kind, object.namespace(), object.name())));
            }
            if targets.len() > named {
                break;
            }
            if Instant::now() >= deadline {
                output::note(&format!("timed out: no object matches the selector {labels}"));
                return Ok(Outcome::Finding);
            }
            sleep(POLL).await;
        }
    } else if targets.is_empty() {
        bail!("the files hold no Kubernetes object to wait for");
    }
    let waited = wait(client, targets, deadline, &args.output).await?;
    if args.output.is_json() {
        output::json(&serde_json::json!({"items": waited}))?;
    }
    Ok(Outcome::success_if(waited.iter().all(Waited::is_current)))
}

/// A call waits out a busy API server, which may take longer than `--timeout` allows.
async fn in_time<T>(deadline: Instant, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
    let answer = timeout_at(deadline + GRACE, call).await;
    Ok(answer.context("the API server did not answer in time; try a longer --timeout")??)
}

/// The objects that are named outright, and the kinds that a selector searches.
fn named_targets(args: &Args, client: &Client, catalog: &Catalog) -> Result<(Vec<Target>, Vec<Kind>)> {
    let (mut targets, mut kinds) = (Vec::new(), Vec::new());
    for text in &args.objects {
        if args.selector.is_some() && !text.contains('/') {
            kinds.extend(text.split(',').map(|name| kind_named(catalog, name).cloned()).collect::<Result<Vec<_>>>()?);
        } else {
            let (kind, name) = split_reference(text)?;
            targets.push(Target::new(kind_named(catalog, kind)?, client.default_namespace(), name));
        }
    }
    if kinds.is_empty() {
        kinds = vec![Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET, Kind::JOB];
    }
    for object in objects_in_files(&args.files)?.iter().filter(|object| !object.name().is_empty()) {
        let namespace = Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(client.default_namespace());
        targets.push(Target {
            api_version: object.api_version().into(),
            kind: object.kind().into(),
            namespace: namespace.into(),
            name: object.name().into(),
            served: None,
        });
    }
    Ok((targets, kinds))
}
