//! `holdfast audit`: reads audit lines, filters them, and shows them with repeats merged.

mod horizon;
mod lines;
mod merge;
mod printer;
mod replicas;
mod sources;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::mpsc;
use wildmatch::WildMatch;

use super::connection::Connection;
use super::output::{Outcome, Output};
use crate::model::audit::{Action, Line};
use crate::settings::duration;
use horizon::Horizon;
use lines::Found;
use merge::Merger;
use printer::Printer;

/// With `--follow`, repeats within this time share a row.
const FOLLOW_BATCH: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Read these files instead of the replicas' logs; - is stdin, which is also read when it is a pipe
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// Every namespace, which is the default for files and stdin
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Only objects with this name, or KIND/NAME; * is a wildcard
    #[arg(long)]
    name: Option<String>,

    /// Only writes by this user; * is a wildcard
    #[arg(long)]
    user: Option<String>,

    /// Only these actions
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    action: Vec<Action>,

    /// Only records newer than a duration such as 2h, or a time such as 2026-01-05T09:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,

    /// Go on printing new records
    #[arg(long)]
    follow: bool,

    #[command(flatten)]
    output: Output,
}

fn since(text: &str) -> Result<Timestamp, String> {
    text.parse().or_else(|_| Timestamp::now().checked_sub(duration::parse(text)?).map_err(|error| error.to_string()))
}

pub async fn run(args: &Args, connection: &Connection) -> Result<Outcome> {
    let (sender, mut receiver) = mpsc::channel(16);
    let context_namespace = sources::start(&args.files, connection, args.follow, args.since, sender).await?;
    let namespace = connection.namespace.clone().or(context_namespace).filter(|_| !args.all_namespaces);
    let [name, user] = [&args.name, &args.user].map(|pattern| pattern.as_deref().map(WildMatch::new_case_insensitive));
    let is_wanted = |Line { time, record, .. }: &Line| {
        args.since.is_none_or(|since| *time >= since)
            && (args.action.is_empty() || args.action.contains(&record.action))
            && user.as_ref().is_none_or(|user| user.matches(&record.user))
            && name.as_ref().is_none_or(|name| {
                name.matches(&record.name) || name.matches(&format!("{}/{}", record.kind, record.name))
            })
    };

    let mut printer = Printer::new(args);
    let (mut merger, mut horizon) = (Merger::default(), Horizon::default());
    let (mut skipped, mut elsewhere) = (0, 0);
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + FOLLOW_BATCH, FOLLOW_BATCH);
    loop {
        let batch = tokio::select! {
            batch = receiver.recv() => batch,
            _ = ticks.tick(), if args.follow => {
                printer.tell_horizon(&horizon);
                printer.print(merger.drain())?;
                continue;
            }
        };
        let Some(batch) = batch else { break };
        for found in batch? {
            found.time_of_record().into_iter().for_each(|time| horizon.note_line(time));
            match found {
                Found::Start { pod, time } => horizon.note_start(pod, time),
                Found::OtherLine(time) => {
                    time.into_iter().for_each(|time| horizon.note_line(time));
                    skipped += 1;
                }
                Found::Record(line) if !is_wanted(&line) => {}
                Found::Record(line) if namespace.as_ref().is_some_and(|wanted| *wanted != line.record.namespace) => {
                    elsewhere += 1
                }
                Found::Record(line) => printer.print(merger.add(*line))?,
            }
        }
    }
    printer.print(merger.drain())?;
    printer.finish(skipped, elsewhere, &horizon)?;
    printer.tell_horizon(&horizon);
    Ok(Outcome::Success)
}
