//! Gets two renders: from a command that runs twice, or from files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{Args, Scanned, protection_name};
use crate::base::object::Object;
use crate::base::text::listed;
use crate::cli::files::{objects_in_files, objects_in_text};
use crate::cli::output;
use crate::jobs::scan::{self, Render};
use crate::model::guard::Guards;

const MAX_RENDER_BYTES: u64 = 256 << 20;
const MAX_STDERR_BYTES: u64 = 64 << 10;

pub fn scan(args: &Args, namespace: Option<&str>) -> Result<Scanned> {
    let all_paths = args.files.iter().chain(&args.against).chain(&args.protections);
    ensure!(
        all_paths.filter(|path| path.as_os_str() == "-").count() < 2,
        "stdin can be read only once; save one render to a file"
    );
    let as_render =
        |manifests: &[Value]| Render::of(&manifests.iter().collect::<Vec<_>>(), namespace.unwrap_or_default());
    let mut guards = Guards::default();
    if !args.protections.is_empty() {
        as_render(&saved(&args.protections)?).objects().for_each(|object| guards.add(object));
        ensure!(!guards.is_empty(), "there is no Protection in {}", names(&args.protections));
    }
    let [first, second] = match args.renderer.split_first() {
        Some((program, words)) => {
            let first = rendered(program, words, namespace)?;
            wait_for_the_next_second();
            [first, rendered(program, words, namespace)?]
        }
        None => {
            ensure!(args.files != args.against, "-f and --against name the same render; render it a second time");
            [saved(&args.files)?, saved(&args.against)?]
        }
    }
    .map(|manifests| as_render(&manifests));
    ensure!(
        first.shares_an_object_with(&second),
        "the two renders have no object in common, so nothing can be compared"
    );
    first.objects().for_each(|object| guards.add(object));

    let mut report = scan::compare(&first, &second, &guards);
    let namespaces = report.findings.iter().map(|finding| finding.id.namespace.as_str());
    let elsewhere: BTreeSet<&str> = namespaces.filter(|own| !own.is_empty() && Some(*own) != namespace).collect();
    if let Some(namespace) = namespace.filter(|_| !elsewhere.is_empty()) {
        let note = format!(
            "Some manifests name the namespace {}, which wins over -n {namespace}. If that is not meant, give the \
             namespace to the renderer too.",
            listed(elsewhere)
        );
        report.notes.push(note);
    }
    let first_name = report.findings.first().map(|finding| finding.id.name.as_str());
    let name = first.release().into_iter().chain(first_name).find_map(|name| protection_name(name).ok());
    let named_in_manifests = first.objects().map(Object::namespace).find(|own| !own.is_empty());
    let namespace = Some(namespace.or(named_in_manifests).unwrap_or_default().to_owned());
    Ok(Scanned { report, guards, objects: first.objects().len(), namespace, name })
}

/// A chart may write the time, in whole seconds, and two quick renders would then agree.
fn wait_for_the_next_second() {
    let past = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.subsec_millis());
    std::thread::sleep(Duration::from_millis(u64::from(1010 - past)));
}

fn saved(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let manifests = objects_in_files(paths)?;
    ensure!(!manifests.is_empty(), "there is no Kubernetes object in {}", names(paths));
    Ok(manifests)
}

fn names(paths: &[PathBuf]) -> String {
    listed(paths.iter().map(|path| path.display()))
}

/// Messages name only the program, since its arguments may hold a password. Its stderr shows only if it fails.
fn rendered(program: &OsString, words: &[OsString], namespace: Option<&str>) -> Result<Vec<Value>> {
    let mut command = Command::new(program);
    // Helm would otherwise write "default" into the manifests, and the Protection would land there.
    command.args(words).envs(namespace.map(|namespace| ("HELM_NAMESPACE", namespace)));
    let program = program.to_string_lossy();
    let program = program.split_whitespace().next().unwrap_or_default();
    let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.with_context(|| {
        format!("cannot run the renderer {program} (give each word by itself after --, and a pipeline to sh -c)")
    })?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("cannot read the renderer's output")?;
    let complaints = std::thread::spawn(move || start_of(stderr));
    let mut printed = Vec::new();
    stdout.take(MAX_RENDER_BYTES + 1).read_to_end(&mut printed).context("cannot read the renderer's output")?;
    if printed.len() as u64 > MAX_RENDER_BYTES {
        let _ = child.kill().and_then(|()| child.wait());
        bail!("the renderer {program} printed more than 256 MiB; scan one chart at a time");
    }
    let status = child.wait()?;
    let ending = status.code().map_or_else(|| status.to_string(), |code| format!("exit code {code}"));
    let manifests = if status.success() { usable(&printed) } else { Err(anyhow!("run it by itself until it works")) };
    manifests.with_context(|| {
        complaints.join().unwrap_or_default().lines().for_each(output::note);
        format!("the renderer {program} ended with {ending}")
    })
}

fn usable(printed: &[u8]) -> Result<Vec<Value>> {
    let text = std::str::from_utf8(printed).ok().context("its output is not UTF-8 text")?;
    let manifests = objects_in_text("its output", text)?;
    ensure!(!manifests.is_empty(), "it printed no manifests");
    Ok(manifests)
}

/// Reads to the end, so that the writer never blocks.
fn start_of(mut stream: impl Read) -> String {
    let mut start = Vec::new();
    let _ = stream.by_ref().take(MAX_STDERR_BYTES).read_to_end(&mut start);
    let _ = std::io::copy(&mut stream, &mut std::io::sink());
    String::from_utf8_lossy(&start).into_owned()
}
