//! A pack's entries, which are its controls for the user. An entry runs in the process that asks for
//! it, whether or not a process is running the project.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_core::Refusal;
use volery_project::resolver::Resolver;
use volery_project::{AgentToken, Error, ProjectDir, View};
use volery_service::Connector;
use volery_spec::text::one_line;
use volery_spec::{Spec, UiEntry};
use volery_tools::Secrets;

use super::bridge::{HandlerKind, PackBridge};
use super::pack::Pack;
use super::result::PackResult;

#[derive(Debug, Serialize, JsonSchema)]
pub struct PackView {
    pub id: String,
    pub path: std::path::PathBuf,
    pub tools: Vec<String>,
    pub entries: Vec<UiEntry>,
}

pub fn list_packs(spec: &Spec) -> Vec<PackView> {
    let packs = spec.custom_packs().map(|(pack, manifest)| PackView {
        id: manifest.id.clone(),
        path: pack.path.clone(),
        tools: manifest.tools.iter().map(|tool| tool.name.clone()).collect(),
        entries: manifest.entries.clone(),
    });
    packs.collect()
}

/// Runs an entry of the pinned configuration.
pub async fn call_entry(
    dir: &ProjectDir,
    host: Arc<dyn Connector>,
    pack: &str,
    entry: &str,
    input: Value,
) -> Result<PackResult, Error> {
    if AgentToken::for_project(dir)?.is_some() {
        return Err(Refusal::Forbidden("only the user can call a toolpack's entries".into()).into());
    }
    let mut resolver = Resolver::default();
    let packs = Pack::all(&View::open(dir)?.spec()?, dir, &mut resolver);
    let pack = find("toolpack", pack, &packs, |pack| &pack.manifest.id)?;
    let entry = find("entry", entry, &pack.manifest.entries, |entry| &entry.id)?;
    let fits = match input.is_object() {
        true => volery_config::toolpacks::check_input(&entry.input_schema, &input),
        false => Err("it must be a JSON object".into()),
    };
    fits.map_err(|faults| {
        Error::Usage(format!("the input does not fit `{}`: {faults}", entry.id))
    })?;

    let secrets = Arc::new(Secrets::new(resolver.secrets));
    let bridge = PackBridge::new(pack.clone(), secrets.clone(), HandlerKind::Entry, host);
    match bridge.run_controller(&entry.id, input).await {
        Ok(result) => Ok(masked(result, &secrets).into()),
        Err(why) => Err(Error::Toolpack(secrets.mask(format!("{} failed: {why}", entry.id)))),
    }
}

fn find<'a, T>(
    what: &str,
    id: &str,
    all: &'a [T],
    id_of: impl Fn(&T) -> &str,
) -> Result<&'a T, Error> {
    all.iter().find(|it| id_of(it) == id).ok_or_else(|| {
        let ids = all.iter().map(&id_of).collect::<Vec<_>>().join(", ");
        let ids = if ids.is_empty() { "none" } else { &ids };
        Error::Usage(format!("there is no {what} `{}`. There is: {ids}", one_line(id, 80)))
    })
}

fn masked(value: Value, secrets: &Secrets) -> Value {
    match value {
        Value::String(text) => secrets.mask(text).into(),
        Value::Array(items) => items.into_iter().map(|item| masked(item, secrets)).collect(),
        Value::Object(keys) => {
            keys.into_iter().map(|(key, it)| (key, masked(it, secrets))).collect()
        }
        other => other,
    }
}
