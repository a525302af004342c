//! `holdfast check`: reads manifests, and prints the findings by file and line.

use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::output::{self, Outcome, Output, Tone};
use crate::base::json::json;
use crate::base::text::counted;
use crate::jobs::check::{self, Assumption, Checked, Located, Severity};
use crate::manifest::{self, Document};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files or folders to check, as one set; - is stdin
    #[arg(short, long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,

    /// Exit 1 on advice too
    #[arg(long)]
    strict: bool,

    /// What the cluster supplies: a KIND, KIND.GROUP or GROUP, or secret/NAME, configmap/NAME, job/NAME or
    /// service/NAME; * is a wildcard. Separate with commas, or repeat
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = Assumption::parse)]
    assume: Vec<Assumption>,

    /// Accepted from habit: folders are always read to any depth
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args, namespace: Option<&str>) -> Result<Outcome> {
    let files = manifest::read_all(&args.files)?;
    let mut documents: Vec<(&str, Document<'_>)> = Vec::new();
    for file in &files {
        match &file.text {
            Ok(text) => documents.extend(manifest::documents(text).map(|document| (file.name.as_str(), document))),
            Err(broken) => {
                documents.push((&file.name, Document { text: "", first_line: 1, content: Err(broken.clone()) }))
            }
        }
    }
    let Checked { objects, mut findings } = check::judge(&documents, namespace, &args.assume);
    if objects == 0 && findings.is_empty() {
        // Usually a `helm template` that failed further up the pipe.
        findings.push(Located {
            file: files.first().map_or("<input>", |file| &file.name),
            line: 1,
            severity: Severity::Advice,
            object: String::new(),
            message: "there is no Kubernetes object to check".into(),
        });
    }

    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let totals = Totals { objects, errors: count(Severity::Error), advice: count(Severity::Advice) };
    match report(&findings, &totals, &args.output) {
        // The verdict stands even if the reader has left.
        Err(error)
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ => Ok(Outcome::success_if(totals.errors == 0 && (totals.advice == 0 || !args.strict))),
    }
}

struct Totals {
    objects: usize,
    errors: usize,
    advice: usize,
}

fn report(findings: &[Located<'_>], totals: &Totals, output: &Output) -> Result<()> {
    let Totals { objects, errors, advice } = *totals;
    if !output.is_text() {
        let (notes, findings): (Vec<_>, Vec<_>) = findings.iter().partition(|one| one.severity == Severity::Note);
        return output.print(
            &json!({"objects": objects, "errors": errors, "advice": advice, "findings": findings, "notes": notes}),
        );
    }
    for Located { file, line, severity, object, message } in findings {
        let label = match severity {
            Severity::Error => (Tone::Bad, "error"),
            Severity::Advice => (Tone::Notice, "advice"),
            Severity::Note => (Tone::Good, "note"),
        };
        let subject = if object.is_empty() { String::new() } else { format!("{object}: ") };
        output::say(&[
            (Tone::Heading, &format!("{file}:{line}: ")),
            label,
            (Tone::Plain, &format!(": {subject}{message}")),
        ])?;
    }
    output::line(&format!(
        "Checked {}: {}, {} of advice.",
        counted(objects, "object"),
        counted(errors, "error"),
        counted(advice, "piece")
    ))?;
    Ok(())
}
