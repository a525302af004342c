//! How far a scan of a cluster has come, on stderr: a live line on a terminal, and a plain one now and then elsewhere.

use std::cell::Cell;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::base::text::counted;
use crate::cli::output;
use crate::report::scan::Progress;

/// A scan that is quicker than this logs nothing.
const BETWEEN_LINES: Duration = Duration::from_secs(3);

pub struct ProgressLine {
    spinner: Option<ProgressBar>,
    /// What is being read, and how many there are.
    stage: Cell<(&'static str, usize)>,
    done: Cell<usize>,
    objects: Cell<usize>,
    last_line: Cell<Instant>,
}

impl ProgressLine {
    pub fn new() -> Self {
        let is_live = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let spinner = is_live.then(ProgressBar::new_spinner);
        spinner.iter().for_each(|spinner| spinner.enable_steady_tick(Duration::from_millis(100)));
        Self {
            spinner,
            stage: Cell::default(),
            done: Cell::new(0),
            objects: Cell::new(0),
            last_line: Instant::now().into(),
        }
    }

    fn show(&self) {
        let stage = match self.stage.get() {
            (_, 0) => String::new(),
            (what, total) => format!(", {} of {total} {what}", self.done.get()),
        };
        let line = format!("Scanning: {} read{stage}", counted(self.objects.get(), "object"));
        match &self.spinner {
            Some(spinner) => spinner.set_message(line),
            None if self.last_line.get().elapsed() >= BETWEEN_LINES => {
                self.last_line.set(Instant::now());
                output::note(&line);
            }
            None => {}
        }
    }
}

impl Progress for ProgressLine {
    fn start(&self, what: &'static str, total: usize) {
        self.stage.set((what, total));
        self.done.set(0);
    }

    fn advance(&self) {
        self.done.update(|done| done + 1);
        self.show();
    }

    fn count(&self, objects: usize) {
        self.objects.update(|so_far| so_far + objects);
        self.show();
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}
