//! `holdfast defer`: a filter that wraps custom resources and leaves the rest of the stream as it is.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::output::{self, Outcome};
use crate::jobs::defer::{self, Options};
use crate::manifest;
use crate::settings::requirement::Requirement;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files or folders to read; - is stdin
    #[arg(short, long = "filename", value_name = "PATH", default_value = "-", num_args = 1..)]
    files: Vec<PathBuf>,

    /// Also wrap the custom resources whose CRD is in the stream, and print Namespaces first, so that one apply is enough
    #[arg(long)]
    all: bool,

    /// Wrap exactly these kinds, instead of the custom resources whose CRD is not in the stream. With --all: these too
    #[arg(long = "kind", value_name = "KIND[.GROUP]", value_delimiter = ',')]
    kinds: Vec<String>,

    /// Never wrap these kinds
    #[arg(long, value_name = "KIND[.GROUP]", value_delimiter = ',')]
    except: Vec<String>,

    /// Also wait for this, in a form of holdfast.dev/requires. May be repeated
    #[arg(long, value_name = "NEED", value_delimiter = ',', value_parser = |text: &str| Requirement::parse(text).map(|need| need.to_string()))]
    requires: Vec<String>,

    /// Also print the account holdfast-deferred, and in each namespace one Role for just these resources
    #[arg(long)]
    rbac: bool,

    /// For --rbac: leave out the account, since another Helm release in the namespace already owns it
    #[arg(long, requires = "rbac")]
    no_account: bool,

    /// For --rbac: a plural that English rules would get wrong
    #[arg(long, value_name = "KIND=PLURAL", requires = "rbac", value_parser = |text: &str| text.split_once('=').map(|(kind, plural)| (kind.to_owned(), plural.to_owned())).ok_or("give KIND=PLURAL, such as Redis=redis"))]
    plural: Vec<(String, String)>,

    /// For --rbac: a kind that needs a ClusterRole
    #[arg(long, value_name = "KIND", requires = "rbac", value_delimiter = ',')]
    cluster_scoped: Vec<String>,
}

pub fn run(args: &Args, namespace: Option<&str>) -> Result<Outcome> {
    let options = Options {
        namespace: namespace.filter(|namespace| !namespace.is_empty()),
        all: args.all,
        kinds: &args.kinds,
        except: &args.except,
        requires: &args.requires,
        with_roles: args.rbac,
        with_account: args.rbac && !args.no_account,
        plurals: &args.plural,
        cluster_scoped: &args.cluster_scoped,
    };
    let stream = defer::filter(&manifest::read_all(&args.files)?, &options, &output::note)?;
    std::io::stdout().write_all(stream.as_bytes())?;
    Ok(Outcome::Success)
}
