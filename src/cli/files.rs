//! Manifests for a command that stops at the first broken one.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::manifest;

pub fn objects_in_files(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for file in manifest::read_each(paths)? {
        let file = file?;
        objects.extend(objects_in_text(&file.name, file.text()?)?);
    }
    Ok(objects)
}

/// `name` is what an error calls the text.
pub fn objects_in_text(name: &str, text: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in manifest::documents(text) {
        let content = document.content.map_err(|broken| broken.in_file(name))?;
        objects.extend(manifest::objects(&content).into_iter().map(|placed| placed.object.clone()));
    }
    Ok(objects)
}
