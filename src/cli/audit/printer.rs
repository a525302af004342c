//! Prints merged records as they come: as one table, one JSON document, or with `--follow` one JSON line each.

use std::io::Write;

use jiff::Timestamp;

use super::Args;
use super::horizon::Horizon;
use super::merge::Merged;
use crate::base::text::{counted, listed};
use crate::cli::output::{self, Table, Tone};
use crate::model::audit::Action;

pub struct Printer<'a> {
    args: &'a Args,
    table: Table,
    rows: usize,
    has_told_horizon: bool,
}

impl<'a> Printer<'a> {
    pub fn new(args: &'a Args) -> Self {
        let header = ["FIRST", "LAST", "COUNT", "ACTION", "NAMESPACE", "OBJECT", "FIELDS", "USER", "MANAGER"];
        Self { args, table: Table::new(&header), rows: 0, has_told_horizon: false }
    }

    pub fn print(&mut self, batch: Vec<Merged>) -> std::io::Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let mut out = std::io::BufWriter::new(std::io::stdout());
        for merged in batch {
            match (self.args.output.is_json(), self.args.follow, self.rows) {
                (false, ..) => self.add_row(merged),
                (true, true, _) => {
                    writeln!(out, "{}", crate::base::text::with_unicode_escapes(&serde_json::to_string(&merged)?))?
                }
                (true, false, rows) => write!(
                    out,
                    "{}\n{}",
                    if rows == 0 { "{\"items\": [" } else { "," },
                    crate::base::text::with_unicode_escapes(&serde_json::to_string(&merged)?)
                )?,
            }
            self.rows += 1;
        }
        if self.args.output.is_json() { out.flush() } else { self.table.print() }
    }

    fn add_row(&mut self, Merged { first, last, count, record }: Merged) {
        let tone = match record.action {
            Action::Kept | Action::Saved | Action::Restored => Tone::Good,
            Action::Overridden | Action::Replaced => Tone::Notice,
            Action::Denied | Action::Warned | Action::Deleted => Tone::Bad,
        };
        let action = format!("{}{}", record.action.name(), if record.dry_run { " (dry run)" } else { "" });
        let object = format!("{}/{}", record.kind.to_lowercase(), record.name);
        let cells = [
            format!("{first:.0}"),
            format!("{last:.0}"),
            count.to_string(),
            action,
            record.namespace,
            object,
            listed(record.fields),
            record.user,
            record.manager,
        ];
        self.table.row(cells, (3, tone));
    }

    pub fn tell_horizon(&mut self, horizon: &Horizon) {
        if let Some(text) = horizon.describe(Timestamp::now()).filter(|_| !self.has_told_horizon) {
            output::note(&text);
            self.has_told_horizon = true;
        }
    }

    pub fn finish(&self, skipped: usize, elsewhere: usize, horizon: &Horizon) -> std::io::Result<()> {
        if self.args.output.is_json() && !self.args.follow {
            let since = horizon.of_replicas().map_or(String::new(), |time| format!(", \"logsSince\": \"{time}\""));
            writeln!(
                std::io::stdout(),
                "{}\n], \"skipped\": {skipped}{since}}}",
                if self.rows == 0 { "{\"items\": [" } else { "" }
            )?;
        } else if self.rows == 0 && elsewhere > 0 {
            output::note(&format!("No records in this namespace; -A shows {elsewhere} in others."));
        } else if self.rows == 0 {
            output::note("No records.");
        }
        if skipped > 0 {
            output::note(&format!("Skipped {} with no audit record.", counted(skipped, "line")));
        }
        Ok(())
    }
}
