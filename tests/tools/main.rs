//! Real deploy tools, set up with the recipes in docs/tools.md.

#[path = "../support/mod.rs"]
mod support;

mod ansible;
mod argo;
mod argo_cd;
mod argo_render;
mod helmfile;
mod scenario;
mod tofu;

/// The code block after `<!-- recipe: NAME -->`.
fn recipe(name: &str) -> &'static str {
    let (_, rest) =
        include_str!("../../docs/tools.md").split_once(&format!("<!-- recipe: {name} -->\n```")).expect(name);
    rest.split_once('\n').unwrap().1.split_once("```").unwrap().0
}
