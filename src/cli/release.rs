//! `holdfast release`. It needs no running holdfast, so it also serves to break glass and to uninstall.

use anyhow::{Result, bail};
use futures::StreamExt;
use kube::Client;
use serde_json::{Value, json};

use super::output::{self, Outcome, Output};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::base::text::quoted;
use crate::cluster::{Api, Error, Selector};
use crate::jobs::hold::{UNSCHEDULED, lift_gate};
use crate::model::needs::gate_position;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Pods to release; every held Pod in the namespace if none is named
    #[arg(value_name = "pod/NAME")]
    pods: Vec<String>,

    /// Only the held Pods that match this label selector
    #[arg(short = 'l', long, conflicts_with = "pods")]
    selector: Option<String>,

    /// In every namespace
    #[arg(short = 'A', long, conflicts_with = "pods")]
    all_namespaces: bool,

    /// Say which Pods would be released, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    output: Output,
}

pub async fn run(args: &Args, client: &Client) -> Result<Outcome> {
    let mut targets = Vec::new();
    for text in &args.pods {
        let name = match text.split_once('/') {
            Some((kind, name)) if matches!(kind.to_lowercase().as_str(), "pod" | "pods" | "po") && !name.is_empty() => {
                name
            }
            Some(_) => bail!("{} is not a Pod; name pod/NAME, or select a workload's Pods with -l", quoted(text)),
            None => text,
        };
        targets.push((client.default_namespace().to_owned(), name.to_owned()));
    }
    if targets.is_empty() {
        let pods = Api::new(client, &Kind::POD, (!args.all_namespaces).then_some(client.default_namespace()));
        let pods = pods
            .list(Selector {
                labels: args.selector.as_deref().unwrap_or_default(),
                fields: UNSCHEDULED,
                ..Selector::default()
            })
            .await?;
        targets.extend(
            pods.iter()
                .filter(|pod| gate_position(pod).is_some())
                .map(|pod| (pod.namespace().into(), pod.name().into())),
        );
    }

    // Every Pod is tried before anything is printed, so neither one failure nor a closed pipe leaves the rest gated.
    let attempts =
        futures::stream::iter(&targets).map(|(namespace, name)| release(client, namespace, name, args.dry_run));
    let results: Vec<Result<&str, Error>> = attempts.buffered(16).collect().await;
    let mut report = Vec::new();
    for ((namespace, name), result) in targets.iter().zip(&results) {
        let result = result.as_ref().map_or_else(|error| format!("is still held: {error}"), |word| (*word).to_owned());
        if !args.output.is_json() {
            output::line(&format!(
                "pod/{name}{} {result}",
                if args.all_namespaces { format!(" in {namespace}") } else { String::new() }
            ))?;
        }
        report.push(json!({"namespace": namespace, "name": name, "result": result}));
    }
    if args.output.is_json() {
        output::json(&json!({"items": Value::from(report)}))?;
    } else if targets.is_empty() {
        output::note("No Pod is held.");
    }
    let results = results.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(Outcome::success_if(args.pods.is_empty() || !results.contains(&"not found")))
}

async fn release(client: &Client, namespace: &str, name: &str, dry_run: bool) -> Result<&'static str, Error> {
    let pods = Api::new(client, &Kind::POD, Some(namespace));
    let mut tries_left = 3;
    loop {
        let Some(pod) = pods.get(name).await? else { return Ok("not found") };
        let Some(position) = gate_position(&pod) else { return Ok("is not held") };
        if dry_run {
            return Ok("would be released");
        }
        match pods.json_patch(name, lift_gate(pod.uid(), position)).await {
            // The Pod or its gates changed since we read it.
            Err(error) if matches!(error.code, 404 | 422) && tries_left > 0 => tries_left -= 1,
            outcome => return outcome.map(|()| "released"),
        }
    }
}
