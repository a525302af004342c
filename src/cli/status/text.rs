//! A status report as text.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;

use crate::base::text::{age, listed};
use crate::cli::output::{Table, Tone, line, note, say};
use crate::report::health::Health;
use crate::report::protections::Reported;
use crate::report::reloads::Behind;
use crate::report::{Protected, Report, Waiting, copies};
use crate::settings::protect::OnDelete;

pub fn print(report: &Report, named: Option<&str>, now: Timestamp) -> io::Result<()> {
    let since = |time: Option<Timestamp>| time.map_or(String::new(), |time| age(now.duration_since(time)));
    install(&report.install, now)?;
    section(
        &["NAMESPACE", "PROTECTED", "MODE", "FIELDS", "STATE"],
        report.protected.iter().flat_map(protected_rows),
        4,
    )?;
    section(&["NAMESPACE", "PROTECTION", "ENTRY", "MATCHES"], report.protections.iter().flat_map(entry_rows), 3)?;
    section(&copies::COLUMNS, report.copies.iter().flatten().map(|saved| (saved.row(now), Tone::Plain)), 0)?;
    let waiting = |one: &Waiting| {
        let (tone, lacks) =
            if one.lacks.is_empty() { (Tone::Good, vec!["nothing".into()]) } else { (Tone::Notice, one.lacks.clone()) };
        (vec![one.namespace.clone(), one.object.clone(), since(one.since), listed(lacks)], tone)
    };
    section(&["NAMESPACE", "HELD", "FOR", "LACKS"], report.held.iter().map(waiting), 3)?;
    section(&["NAMESPACE", "DEFERRED", "FOR", "LACKS"], report.deferred.iter().map(waiting), 3)?;
    let behind = |Behind { namespace, object, standing }: &Behind| {
        let (state, tone) =
            if standing.obstacle.is_some() { ("cannot roll", Tone::Bad) } else { ("due", Tone::Notice) };
        (vec![namespace.clone(), object.clone(), since(standing.since), listed(&standing.changed), state.into()], tone)
    };
    section(&["NAMESPACE", "RELOAD", "FOR", "CHANGED", "STATE"], report.reloads.0.iter().map(behind), 4)?;
    section(
        &["LAST", "COUNT", "EVENT"],
        report
            .events
            .iter()
            .map(|event| (vec![since(event.last), event.count.to_string(), event.message.clone()], Tone::Plain)),
        0,
    )?;

    let of_objects = report
        .protected
        .iter()
        .map(|one| (&one.object, &one.summary.problems))
        .chain(report.protections.iter().map(|one| (&one.object, &one.problems)))
        .flat_map(|(object, problems)| problems.iter().map(move |problem| format!("{object}: {problem}")));
    let mut remarks: Vec<(Tone, &str, String)> = report
        .install
        .problems
        .iter()
        .cloned()
        .chain(of_objects)
        .chain(report.reloads.problems())
        .map(|text| (Tone::Bad, "Problem: ", text))
        .collect();
    let mut hint = |text: String| remarks.push((Tone::Plain, "", text));
    if named.is_some()
        && report
            .protected
            .iter()
            .any(|one| one.summary.mode != "disabled" && one.summary.fields.iter().any(|field| field.state != "empty"))
    {
        hint(
            "To replace a protected value from a manifest, raise holdfast.dev/revision or run holdfast unlock.".into(),
        );
    }
    if report.copies.is_none() && report.protected.iter().any(|one| one.summary.on_delete == OnDelete::Keep) {
        hint(format!("Copies are not shown, since you may not list the Secrets of {}.", report.install.namespace));
    }
    for one in &report.protected {
        let lasting = one.certificates.iter().filter(|certificate| !certificate.due);
        lasting.for_each(|certificate| hint(format!("{}: {}", one.object, certificate.describe(&one.object, now))));
    }
    if !report.held.is_empty() {
        hint("Supply what a Pod lacks, or let it go with: holdfast release pod/NAME".into());
    }
    if !report.is_missing
        && report.protected.is_empty()
        && report.protections.is_empty()
        && report.held.is_empty()
        && report.deferred.is_empty()
        && report.reloads.is_empty()
    {
        hint(named.map_or("Nothing here is protected, held or deferred.".into(), |object| {
            format!("{object} has no label holdfast.dev/protect, and nothing of it is held.")
        }));
    }
    if !remarks.is_empty() {
        line("")?;
    }
    remarks.iter().try_for_each(|(tone, label, text)| say(&[(*tone, label), (Tone::Plain, text)]))?;
    if !report.unreadable.is_empty() {
        note(&format!("Could not list {}.", listed(&report.unreadable)));
    }
    Ok(())
}

fn install(health: &Health, now: Timestamp) -> io::Result<()> {
    let row = |label: &str, text: Option<String>| {
        say(&[(Tone::Heading, &format!("{label:<13}")), (Tone::Plain, &text.unwrap_or_else(|| "unknown".into()))])
    };
    row(
        "Webhooks:",
        health.webhooks.as_ref().map(|parts| if parts.is_empty() { "none".into() } else { parts.join(", ") }),
    )?;
    let in_cluster = health
        .replicas
        .as_ref()
        .map(|replicas| format!("{} of {} ready in {}", replicas.ready, replicas.total, health.namespace));
    row("Replicas:", in_cluster.or_else(|| Some(format!("outside the cluster, at {}", health.url.as_ref()?))))?;
    let expiry = |time: Timestamp| {
        if time > now { format!("expires in {}", age(time.duration_since(now))) } else { format!("expired at {time}") }
    };
    row("Certificate:", health.certificate_expires.map(expiry))
}

/// One row for each filler of the object, and for its empty and its deployed fields.
fn protected_rows(one: &Protected) -> Vec<(Vec<String>, Tone)> {
    let mut by_state: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for field in &one.summary.fields {
        let state =
            field.filled_by.as_ref().map_or(field.state.into(), |filler| format!("filled by {}", filler.describe()));
        let state = if field.unlocked { state + ", unlocked" } else { state };
        by_state.entry(state).or_default().push(&field.field);
    }
    if by_state.is_empty() {
        by_state.insert(if one.summary.problems.is_empty() { "no value yet" } else { "see below" }.into(), Vec::new());
    }
    let source = one.protection.as_ref().map_or(String::new(), |name| format!(", by protection/{name}"));
    let on_delete = match one.summary.on_delete {
        OnDelete::Allow => "",
        OnDelete::Deny => ", no delete",
        OnDelete::Keep => ", kept on delete",
    };
    let mode = format!("{}{on_delete}{source}", one.summary.mode);
    let row = |(state, fields): (String, Vec<&str>)| {
        let tone = if state.starts_with("filled") { Tone::Good } else { Tone::Plain };
        (vec![one.namespace.clone(), one.object.clone(), mode.clone(), listed(fields), state], tone)
    };
    by_state.into_iter().map(row).collect()
}

fn entry_rows(one: &Reported) -> Vec<(Vec<String>, Tone)> {
    let row =
        |entry: String, matches: String, tone| (vec![one.namespace.clone(), one.object.clone(), entry, matches], tone);
    if one.entries.is_empty() {
        return vec![row(String::new(), "nothing".into(), Tone::Notice)];
    }
    let rows = one.entries.iter().map(|entry| {
        let (mut matches, tone) = match entry.matches.as_deref() {
            None => ("unknown".into(), Tone::Notice),
            Some([]) => ("nothing".into(), Tone::Notice),
            Some(objects) => (listed(objects), if one.ready { Tone::Good } else { Tone::Plain }),
        };
        if !entry.overruled.is_empty() {
            matches += &format!("; other settings win for {}", listed(&entry.overruled));
        }
        row(format!("[{}] {} {}", entry.index, entry.kind, entry.name), matches, tone)
    });
    rows.collect()
}

fn section(header: &[&str], rows: impl Iterator<Item = (Vec<String>, Tone)>, accent: usize) -> io::Result<()> {
    let (mut table, mut rows) = (Table::new(header), rows.peekable());
    if rows.peek().is_none() {
        return Ok(());
    }
    rows.for_each(|(cells, tone)| table.row(cells, (accent, tone)));
    line("")?;
    table.print()
}
