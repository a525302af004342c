//! Splits a log into lines, and tells records from the rest.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::mpsc;

use crate::model::audit::Line;

/// Far above any record. A longer line is skipped without being held.
const MAX_LINE_BYTES: usize = 8 << 20;
pub const CHUNK_BYTES: usize = 64 << 10;

pub enum Found {
    Record(Box<Line>),
    /// With its time, if it is one of holdfast's own log lines.
    OtherLine(Option<Timestamp>),
    /// The time of the first line in one log of a replica.
    Start {
        pod: String,
        time: Timestamp,
    },
}

pub type Batch = Vec<Found>;
pub type Sender = mpsc::Sender<Result<Batch>>;

impl Found {
    fn in_line(line: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Logged {
            timestamp: Timestamp,
        }
        let logged = || serde_json::from_slice::<Logged>(&line[memchr::memchr(b'{', line)?..]).ok();
        Line::parse(line)
            .map(Box::new)
            .map_or_else(|| Self::OtherLine(logged().map(|logged| logged.timestamp)), Self::Record)
    }

    pub fn time_of_record(&self) -> Option<Timestamp> {
        if let Self::Record(line) = self { Some(line.time) } else { None }
    }
}

#[derive(Default)]
pub struct Splitter {
    partial: Vec<u8>,
}

impl Splitter {
    /// An empty chunk marks the end.
    pub fn feed(&mut self, chunk: &[u8]) -> Batch {
        let mut batch = Batch::new();
        for piece in (if chunk.is_empty() { b"\n" } else { chunk }).split_inclusive(|byte| *byte == b'\n') {
            if self.partial.len() < MAX_LINE_BYTES {
                self.partial.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                batch.extend((!self.partial.trim_ascii().is_empty()).then(|| Found::in_line(&self.partial)));
                self.partial.clear();
            }
        }
        batch
    }
}
