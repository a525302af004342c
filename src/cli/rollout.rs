//! `holdfast rollout`.

use anyhow::{Context, Result, ensure};
use kube::Client;
use serde_json::json;
use tokio::time::Instant;

use super::output::{self, Outcome, Output, Tone};
use super::targets::split_reference;
use super::wait::{Patience, Waited, wait};
use crate::base::kind::Kind;
use crate::base::text::quoted;
use crate::cluster::{Api, Selector};
use crate::jobs::rollout::{Action, Consumer, Credential, Target, consumers};
use crate::services::lookup;
use crate::settings::requirement::Source;
use crate::settings::stamp::{self, Stamp};

const WORKLOADS: [Kind; 4] = [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET, Kind::JOB];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Secrets and ConfigMaps that changed; a workload that uses several restarts once
    #[arg(value_name = "secret/NAME|configmap/NAME", required = true)]
    credentials: Vec<String>,

    /// Say what would restart, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    patience: Patience,

    #[command(flatten)]
    output: Output,
}

pub async fn run(args: &Args, client: &Client) -> Result<Outcome> {
    let (deadline, namespace) = (Instant::now() + args.patience.timeout, client.default_namespace());
    let api = |kind: &Kind| Api::new(client, kind, Some(namespace));
    let mut credentials = Vec::new();
    for reference in &args.credentials {
        credentials.push(read_credential(client, reference).await?);
    }

    let mut workloads = Vec::new();
    for kind in &WORKLOADS {
        workloads.extend(api(kind).list(Selector::default()).await?);
    }
    let consumers = consumers(&credentials, &workloads, &api(&Kind::POD).list(Selector::default()).await?);
    let mut targets = Vec::new();
    for consumer in &consumers {
        if let Some(kind) = WORKLOADS
            .iter()
            .find(|kind| kind.name == consumer.kind && !matches!(consumer.action, Action::Cannot(_)) && !args.dry_run)
        {
            if let Action::Restart(stamps) = &consumer.action {
                restart(&api(kind), &consumer.name, stamps).await?;
            }
            targets.push(Target::new(kind, namespace, &consumer.name));
        }
        if !args.output.is_json() {
            let (tone, text) = describe(consumer, args.dry_run);
            // A closed pipe must not leave the rollout half done.
            let _ = output::say(&[
                (Tone::Plain, &format!("{}/{}: ", consumer.kind.to_lowercase(), consumer.name)),
                (tone, &text),
            ]);
        }
    }
    if consumers.is_empty() {
        output::note(&format!("Nothing in the namespace {namespace} uses {}.", args.credentials.join(" or ")));
    }

    let waited = wait(client, targets, deadline, &args.output).await?;
    if args.output.is_json() {
        let entry = |consumer: &Consumer| json!({"kind": consumer.kind, "name": consumer.name, "result": describe(consumer, args.dry_run).1});
        output::json(&json!({"consumers": consumers.iter().map(entry).collect::<Vec<_>>(), "items": waited}))?;
    }
    let reached_all = args.dry_run || !consumers.iter().any(|consumer| matches!(consumer.action, Action::Cannot(_)));
    Ok(Outcome::success_if(reached_all && waited.iter().all(Waited::is_current)))
}

async fn read_credential(client: &Client, reference: &str) -> Result<Credential> {
    let named = split_reference(reference)
        .ok()
        .and_then(|(kind, name)| Some((Source::parse(kind).filter(|source| source.holds_data())?, name)));
    let (source, name) =
        named.with_context(|| format!("{} is not secret/NAME or configmap/NAME", quoted(reference)))?;
    let namespace = client.default_namespace();
    let stored = Api::new(client, &lookup::kind_of(source), Some(namespace)).get_metadata(name).await?;
    Ok(Credential::new(source, &stored.with_context(|| format!("{reference} not found in the namespace {namespace}"))?))
}

async fn restart(workloads: &Api, name: &str, stamps: &[Stamp]) -> Result<()> {
    let context = || format!("cannot restart {name}; run this again once that is fixed");
    let stored = workloads.merge(name, &stamp::patch(stamps)).await.with_context(context)?;
    ensure!(
        stamps.iter().all(|stamp| stamp.has_reached(&stored["spec"]["template"])),
        "cannot restart {name}: a webhook undid the change to its Pod template; if that is protected, add yourself to holdfast.dev/writers"
    );
    Ok(())
}

fn describe(consumer: &Consumer, dry_run: bool) -> (Tone, String) {
    match consumer.action {
        Action::Restart(_) if dry_run => (Tone::Plain, "would restart".into()),
        Action::Restart(_) => (Tone::Plain, "restarting".into()),
        Action::AlreadyStamped => (Tone::Plain, "already has this version".into()),
        Action::Cannot(why) => (Tone::Bad, format!("cannot restart: {why}")),
    }
}
