//! Spans such as `90s` and `1h30m`, for settings and flags alike.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::base::text::quoted;

/// A century. It keeps every sum with a clock in range.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

pub fn parse(text: &str) -> Result<Duration, String> {
    let span = text.trim().to_lowercase().parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| format!("{} is not a duration such as 90s, 5m or 1h30m", quoted(text)))
}
