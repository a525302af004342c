//! `holdfast scan`: gets two renders or a cluster's objects, and prints what is at risk in them.

mod cluster;
mod meter;
mod renders;
mod text;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::connection::Connection;
use super::output::{self, Outcome};
use crate::base::text::quoted;
use crate::jobs::scan::{self, Report};
use crate::model::guard::Guards;
use crate::settings::requirement::is_object_name;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("renders").args(["renderer", "files"]))]
pub struct Args {
    /// A command that prints manifests. It runs twice, and each field that differs is generated. With neither this
    /// nor -f, the cluster is scanned
    #[arg(last = true, value_name = "COMMAND")]
    renderer: Vec<OsString>,

    /// A saved render: files or folders; - is stdin
    #[arg(short, long = "filename", value_name = "PATH", num_args = 1.., requires = "against")]
    files: Vec<PathBuf>,

    /// A second render of the same source, to compare with -f
    #[arg(long, value_name = "PATH", num_args = 1.., requires = "files", conflicts_with = "renderer")]
    against: Vec<PathBuf>,

    /// A file with Protections that are no part of the render. What they keep counts as protected. May be repeated
    #[arg(long = "protection", value_name = "PATH", requires = "renders")]
    protections: Vec<PathBuf>,

    /// Scan every namespace of the cluster, and cluster-scoped objects
    #[arg(short = 'A', long, conflicts_with = "renders")]
    all_namespaces: bool,

    /// One more field manager to treat as a deploy tool, as for serve; * is a wildcard. May be repeated
    #[arg(long = "deployer", value_name = "PATTERN", value_delimiter = ',', conflicts_with = "renders")]
    deployers: Vec<String>,

    /// The name of the Protection that -o yaml prints [default: the release's name, or "scanned"]
    #[arg(long, value_parser = protection_name)]
    name: Option<String>,

    /// How to print the result: yaml is a Protection, and argocd the matching ignoreDifferences
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Argocd,
}

/// What either form of scan gives.
struct Scanned {
    report: Report,
    guards: Guards,
    objects: usize,
    /// `None` for all of them. Empty if the manifests name none.
    namespace: Option<String>,
    /// A name for the Protection that another chart's in this namespace is unlikely to have.
    name: Option<String>,
}

fn protection_name(text: &str) -> Result<String> {
    ensure!(is_object_name(text) && text.len() <= 200, "use up to 200 small letters, digits, - and .");
    Ok(text.into())
}

pub async fn run(args: &Args, connection: &Connection) -> Result<Outcome> {
    let namespace = connection.namespace.as_deref();
    if let Some(namespace) = namespace {
        ensure!(is_object_name(namespace), "{} is not the name of a namespace", quoted(namespace));
    }
    let scanned = if args.renderer.is_empty() && args.files.is_empty() {
        cluster::scan(args, &connection.client().await?).await?
    } else {
        renders::scan(args, namespace)?
    };
    let Scanned { report, objects, .. } = &scanned;
    let printed = match args.output {
        Format::Text => text::print(report, *objects),
        Format::Json => output::json(&json!({
            "scanned": objects,
            "atRisk": report.at_risk(),
            "findings": report.findings,
            "unreadable": report.unreadable,
            "notes": report.notes,
        })),
        Format::Yaml => {
            let name = args.name.as_deref().or(scanned.name.as_deref()).unwrap_or("scanned");
            print_file(&scan::proposal::yaml(report, &scanned.guards, name, scanned.namespace.as_deref()), report)
        }
        Format::Argocd => print_file(&scan::argocd::yaml(report), report),
    };
    let is_a_verdict = matches!(args.output, Format::Text | Format::Json);
    match printed {
        // The verdict stands even if the reader has left.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Outcome::success_if(!is_a_verdict || (report.at_risk() == 0 && report.unreadable.is_empty()))),
    }
}

/// The YAML usually goes into a file unseen, so what it leaves out is also said on stderr.
fn print_file(yaml: &str, report: &Report) -> io::Result<()> {
    report.omissions().iter().chain(&report.notes).for_each(|remark| output::note(remark));
    io::stdout().write_all(yaml.as_bytes())
}
