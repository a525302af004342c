//! `holdfast defer`: a filter that wraps custom resources and leaves the rest of the stream as it is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::files::broken_file;
use super::output::{self, Outcome};
use crate::base::object::Object;
use crate::base::text::listed;
use crate::jobs::defer::{self, Hints, Selection};
use crate::manifest::{self, Broken, Document};
use crate::model::deferred::problems;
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

/// One document of the output.
enum Piece<'a> {
    AsWritten {
        text: &'a str,
        content: &'a Value,
    },
    /// `heading` is the comment above the document that it came from.
    Rewritten {
        heading: String,
        object: Value,
    },
    Wrapped {
        heading: String,
        deferred: Value,
    },
}

struct Wrapper<'a> {
    args: &'a Args,
    namespace: Option<&'a str>,
    objects: &'a [&'a Value],
    selection: Selection<'a>,
    hints: Hints<'a>,
    groups_by_name: HashMap<(&'a str, &'a str), HashSet<&'a str>>,
}

/// Prints nothing unless the whole stream is good: half of one could make a deploy tool prune the rest.
pub fn run(args: &Args, namespace: Option<&str>) -> Result<Outcome> {
    let files = manifest::read_all(&args.files)?;
    let mut documents: Vec<(&str, Document<'_>)> = Vec::new();
    for file in &files {
        let text = file.text.as_ref().map_err(|broken| broken_file(&file.name, broken))?;
        documents.extend(manifest::documents(text).map(|document| (file.name.as_str(), document)));
    }
    let parsed = documents
        .iter()
        .map(|(file, document)| document.content.as_ref().map_err(|broken: &Broken| broken_file(file, broken)));
    let contents: Vec<&Value> = parsed.collect::<Result<_>>()?;

    let objects: Vec<&Value> =
        contents.iter().copied().flat_map(manifest::objects).map(|placed| placed.object).collect();
    let definitions = &defer::definitions(&objects);
    let mut wrapper = Wrapper {
        args,
        namespace,
        objects: &objects,
        selection: Selection { all: args.all, kinds: &args.kinds, except: &args.except, definitions },
        hints: Hints { plurals: &args.plural, cluster_scoped: &args.cluster_scoped, definitions },
        groups_by_name: HashMap::new(),
    };
    for object in &objects {
        wrapper.groups_by_name.entry((object.kind(), object.name())).or_default().insert(object.group());
    }
    wrapper.advise();

    let mut pieces = Vec::new();
    for ((file, document), content) in documents.iter().zip(contents) {
        let found = wrapper.pieces(document.text, content);
        pieces.extend(found.map_err(|error| anyhow!("{file}:{}: {error}", document.first_line))?);
    }
    if args.all {
        pieces.sort_by_key(|piece| !is_namespace(piece.content()));
    }
    if args.rbac {
        pieces = wrapper.with_access(pieces)?;
    }
    std::io::stdout().write_all(stream_of(&pieces)?.as_bytes())?;
    Ok(Outcome::Success)
}

impl Piece<'_> {
    fn content(&self) -> &Value {
        match self {
            Self::AsWritten { content, .. } => content,
            Self::Rewritten { object, .. } | Self::Wrapped { deferred: object, .. } => object,
        }
    }
}

impl Wrapper<'_> {
    fn advise(&self) {
        for kind in self.args.kinds.iter().chain(&self.args.except) {
            if !self.objects.iter().any(|object| self.selection.is_named(object, kind)) {
                output::note(&format!("warning: no manifest has the kind {kind}"));
            }
        }
        let with_all = Selection { all: true, ..self.selection };
        let is_at_risk = |object: &Value| {
            !self.hints.crd_of(object).is_null() && with_all.wraps(object) && !self.selection.wraps(object)
        };
        let at_risk: BTreeSet<&str> = self.objects.iter().filter(|one| is_at_risk(one)).map(|one| one.kind()).collect();
        if !at_risk.is_empty() {
            output::note(&format!(
                "note: not wrapped, since the CRD is in this stream: {}. Where that CRD is new, one kubectl apply or helm install fails on them; add --all",
                listed(at_risk)
            ));
        }
    }

    fn pieces<'d>(&self, text: &'d str, content: &'d Value) -> Result<Vec<Piece<'d>>> {
        let objects: Vec<&Value> = manifest::objects(content).into_iter().map(|placed| placed.object).collect();
        let must_move_out = |object: &Value| self.args.all && is_namespace(object) && manifest::is_list(content);
        if !objects.iter().any(|object| self.selection.wraps(object) || must_move_out(object)) {
            return Ok(vec![Piece::AsWritten { text, content }]);
        }
        // Keeps Helm's "# Source" line.
        let comments = text.lines().skip_while(|line| line.starts_with("---")).take_while(|line| line.starts_with('#'));
        let heading: String = comments.map(|line| format!("{line}\n")).collect();
        let piece = |object: &Value| {
            let heading = heading.clone();
            if self.selection.wraps(object) {
                Ok(Piece::Wrapped { heading, deferred: self.wrap(object)? })
            } else {
                Ok(Piece::Rewritten { heading, object: object.clone() })
            }
        };
        objects.into_iter().map(piece).collect()
    }

    fn wrap(&self, object: &Value) -> Result<Value> {
        let ambiguous = self.groups_by_name.get(&(object.kind(), object.name())).is_some_and(|groups| groups.len() > 1);
        let needs_a_home = self.args.rbac && self.hints.crd_of(object)["spec"]["scope"] == "Cluster";
        let namespace =
            self.namespace.or_else(|| (needs_a_home && object.namespace().is_empty()).then(|| self.home(object)));
        let deferred = defer::wrap(object, namespace, &self.args.requires, ambiguous);
        if let Some(problem) = problems(&deferred, "").first() {
            bail!("cannot be deferred: {}", problem.message);
        }
        Ok(deferred)
    }

    /// A ClusterRoleBinding must name the account's namespace, and a post-renderer is not told the release's.
    fn home(&self, cluster_scoped: &Value) -> &str {
        let named =
            self.objects.iter().map(|object| if is_namespace(object) { object.name() } else { object.namespace() });
        let named: BTreeSet<&str> = named.filter(|name| !name.is_empty()).collect();
        let home = named.first().filter(|_| named.len() == 1).map_or("default", |only| only);
        let reference = cluster_scoped.reference();
        output::note(&format!(
            "note: {reference} is cluster-scoped; its Deferred goes to the namespace {home}, unless you pass -n"
        ));
        home
    }

    /// Puts each namespace's account and roles before its first Deferred.
    fn with_access<'d>(&self, pieces: Vec<Piece<'d>>) -> Result<Vec<Piece<'d>>> {
        let mut by_namespace = HashMap::<&str, Vec<&Value>>::new();
        for piece in &pieces {
            if let Piece::Wrapped { deferred, .. } = piece {
                by_namespace.entry(deferred.namespace()).or_default().push(deferred);
            }
        }
        if by_namespace.len() > 1 && by_namespace.contains_key("") {
            output::note(
                "note: some resources name no namespace; pass -n, or the account may be printed twice for the same one",
            );
        }
        let mut access = HashMap::new();
        for (namespace, deferreds) in by_namespace {
            let account =
                (!self.args.no_account && !self.has_account(namespace)).then(|| defer::account(namespace, &deferreds));
            let roles = defer::access(namespace, &deferreds, &self.hints).map_err(anyhow::Error::msg)?;
            access.insert(namespace.to_owned(), account.into_iter().chain(roles));
        }
        let mut all = Vec::new();
        for piece in pieces {
            if let Piece::Wrapped { heading, deferred } = &piece {
                let objects = access.remove(deferred.namespace()).into_iter().flatten();
                all.extend(objects.map(|object| Piece::Rewritten { heading: heading.clone(), object }));
            }
            all.push(piece);
        }
        Ok(all)
    }

    fn has_account(&self, namespace: &str) -> bool {
        self.objects.iter().any(|object| {
            (object.kind(), object.name()) == ("ServiceAccount", defer::ACCOUNT)
                && object["metadata"]["namespace"].as_str().or(self.namespace).unwrap_or_default() == namespace
        })
    }
}

fn is_namespace(object: &Value) -> bool {
    (object.api_version(), object.kind()) == ("v1", "Namespace")
}

fn stream_of(pieces: &[Piece<'_>]) -> Result<String> {
    let mut stream = String::new();
    for piece in pieces {
        match piece {
            // Among other documents kubectl reads JSON as YAML, which lacks some of JSON's escapes.
            Piece::AsWritten { text, content } if pieces.len() > 1 && text.trim_start().starts_with('{') => {
                append(&mut stream, &format!("---\n{}", manifest::to_yaml(content)?));
            }
            Piece::AsWritten { text, .. } => append(&mut stream, text),
            Piece::Rewritten { heading, object } | Piece::Wrapped { heading, deferred: object } => {
                append(&mut stream, &format!("---\n{heading}{}", manifest::to_yaml(object)?));
            }
        }
    }
    Ok(stream)
}

fn append(stream: &mut String, document: &str) {
    if !stream.is_empty() && !stream.ends_with('\n') {
        stream.push('\n');
    }
    if !stream.is_empty() && !document.starts_with("---") && !document.starts_with('%') {
        stream.push_str("---\n");
    }
    stream.push_str(document);
}
