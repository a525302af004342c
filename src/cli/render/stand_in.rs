//! Under the name `helm`, the binary marks Argo CD's renders and hands every other call to the real Helm.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::{KEY_VARIABLE, digest_key, print_marked};
use crate::jobs::render::helm_call::{ArgoCall, marks_by_default, take_choice};
use crate::services::renderer::{Expected, FailedRun, Renderer};
use crate::settings::duration;
use crate::{manifest, server};

const NAME: &str = "helm";
const ARGO_CD_TIMEOUT: Duration = Duration::from_secs(90);
/// Argo CD shows a command's stderr only if it ends in time. The second run starts up to a second late.
const TIME_TO_REPORT: Duration = Duration::from_secs(2);

pub fn is_called() -> bool {
    std::env::args_os().next().is_some_and(|path| Path::new(&path).file_name().is_some_and(|name| name == NAME))
}

/// holdfast's image has no `cp`.
pub fn install(folder: &Path) -> Result<()> {
    let target = folder.join(NAME);
    let copy = || {
        let staged = NamedTempFile::new_in(folder)?;
        std::fs::copy(std::env::current_exe()?, &staged)?;
        std::fs::set_permissions(&staged, std::fs::Permissions::from_mode(0o755))?;
        staged.persist(&target).map_err(|failure| failure.error)
    };
    copy().map(drop).with_context(|| format!("cannot write {}", target.display()))
}

pub fn run() -> Result<ExitCode> {
    let helm = real_helm()?;
    let cannot_run = || format!("cannot run {}", helm.display());
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let texts: Option<Vec<String>> = words.iter().map(|word| word.to_str().map(String::from)).collect();
    let Some(mut call) = ArgoCall::read(&texts.unwrap_or_default())? else {
        return Err(Command::new(&helm).args(words).exec()).with_context(cannot_run);
    };
    let (choice_in_files, copies) = take_choice_from_files(&mut call)?;
    let by_default = || marks_by_default(&std::env::var("HOLDFAST_RENDER").unwrap_or_default());
    if !call.destination_has_holdfast() || !call.choice.or(choice_in_files).map_or_else(by_default, Ok)? {
        let mut command = Command::new(&helm);
        command.args(&call.words);
        // The copies have to be deleted afterwards.
        let status = if copies.is_empty() { Err(command.exec()) } else { command.status() };
        return Ok(failure_or_success(status.with_context(cannot_run)?.code()));
    }

    let key = digest_key().with_context(|| {
        format!(
            "holdfast stands in for helm here, and {KEY_VARIABLE} is not set. Create its Secret in Argo CD's \
             namespace, and restart the repo server: kubectl create secret generic holdfast-render \
             --from-literal=key=$(openssl rand -hex 32)"
        )
    })?;
    let command: Vec<OsString> = [helm.into()].into_iter().chain(call.words.iter().map(OsString::from)).collect();
    let renderer = Renderer::new(&command, None, deadline(), Expected::OnlyManifestsOrNone)?;
    let namespace = call.values_of("--namespace").last().unwrap_or_default();
    let runtime = server::runtime()?;
    let printed = runtime.block_on(print_marked(&renderer, namespace, Some(&key)));
    runtime.shutdown_background();
    // Argo CD reads Helm's own words, to learn that it has to fetch a chart's dependencies.
    match printed.as_ref().err().and_then(anyhow::Error::downcast_ref) {
        Some(FailedRun { stderr, exit_code: Some(code @ 1..), .. }) => {
            std::io::stderr().write_all(stderr.as_bytes())?;
            Ok(failure_or_success(Some(*code)))
        }
        _ => printed.map(|()| ExitCode::SUCCESS),
    }
}

fn failure_or_success(code: Option<i32>) -> ExitCode {
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn deadline() -> Duration {
    let limit = std::env::var("ARGOCD_EXEC_TIMEOUT").ok().and_then(|text| duration::parse(&text).ok());
    let limit = limit.filter(|limit| !limit.is_zero()).unwrap_or(ARGO_CD_TIMEOUT);
    limit.saturating_sub(TIME_TO_REPORT).max(limit / 2)
}

/// Points the call at a copy of each values file that makes the choice. The chart's own values can make it too.
fn take_choice_from_files(call: &mut ArgoCall) -> Result<(Option<bool>, Vec<NamedTempFile>)> {
    let choice_in = |path: &str| {
        let text = std::fs::File::open(path).ok().and_then(|file| manifest::read(path.into(), file).ok()?.text.ok());
        take_choice(&text.unwrap_or_default())
    };
    let (mut choice, mut copies) = (choice_in("values.yaml")?.map(|(choice, _)| choice), Vec::new());
    for position in call.positions_of("--values") {
        if let Some((own, rest)) = choice_in(&call.words[position])? {
            let mut copy = NamedTempFile::new().context("cannot copy a values file; set TMPDIR")?;
            copy.write_all(rest.as_bytes())?;
            call.words[position] = copy.path().to_string_lossy().into_owned();
            copies.push(copy);
            choice = Some(own);
        }
    }
    Ok((choice, copies))
}

/// The first on PATH after this program, so that two stand-ins never call each other in a circle.
fn real_helm() -> Result<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let own = identity(&std::env::current_exe()?);
    let name = std::env::var_os("HOLDFAST_HELM").filter(|name| !name.is_empty()).unwrap_or(NAME.into());
    let mut candidates: Vec<PathBuf> = if name.as_encoded_bytes().contains(&b'/') {
        vec![name.into()]
    } else {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).map(|folder| folder.join(&name)).collect()
    };
    candidates.drain(..candidates.iter().position(|path| identity(path) == own).unwrap_or_default());
    let can_run = |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    candidates.into_iter().find(|path| can_run(path) && identity(path) != own).context(
        "holdfast stands in for helm here, and finds no real one; put it further down PATH, or its path in HOLDFAST_HELM",
    )
}
