//! Turns providers and presets into models, reading keys and URLs from the environment.

use std::collections::HashMap;
use std::sync::Arc;

use volery_config::secrets;
use volery_models::{Connection, Endpoint, Model};
use volery_spec::{Deferred, Provider, Spec};

pub(super) fn env(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Resolves each setting once, and remembers every secret that it saw so that they can be masked.
#[derive(Default)]
pub(super) struct Resolver {
    endpoints: HashMap<String, Result<Arc<Endpoint>, String>>,
    pub secrets: Vec<String>,
}

impl Resolver {
    /// On an error, what the person must do.
    pub fn model(&mut self, spec: &Spec, preset_name: &str) -> Result<Model, String> {
        let models = &spec.backend.runner.models;
        let unusable = || format!("the model `{preset_name}` is not supported by this version");
        let preset = models.presets.get(preset_name).ok_or_else(unusable)?;
        let (name, provider) = preset
            .provider
            .as_ref()
            .and_then(|name| models.providers.get_key_value(name))
            .ok_or_else(unusable)?;
        if let Some(script) = &provider.script {
            return Ok(Model::scripted(script.clone()));
        }
        if !self.endpoints.contains_key(name) {
            let endpoint = self.endpoint(name, provider);
            self.endpoints.insert(name.clone(), endpoint);
        }
        let endpoint = self.endpoints.get(name).cloned().ok_or_else(unusable)??;
        let headers = self
            .expand(&preset.headers)
            .map_err(|error| format!("the headers of preset `{preset_name}`: {error}"))?;
        Model::remote(endpoint, preset.clone(), &headers).map_err(|failure| failure.message)
    }

    fn endpoint(&mut self, name: &str, provider: &Provider) -> Result<Arc<Endpoint>, String> {
        let key =
            self.key(provider).map_err(|error| format!("provider `{name}` has no key: {error}"))?;
        let base_url = match (&provider.base_url, &provider.base_url_env) {
            (Some(url), _) => Ok(url.clone()),
            (None, Some(variable)) => required(variable),
            (None, None) => Err("set `base_url`".into()),
        };
        let base_url =
            base_url.map_err(|error| format!("provider `{name}` has no URL: {error}"))?;
        let headers = self
            .expand(&provider.headers)
            .map_err(|error| format!("the headers of provider `{name}`: {error}"))?;
        let endpoint = Endpoint::new(name, provider, &Connection { base_url, key, headers });
        endpoint.map(Arc::new).map_err(|failure| failure.message)
    }

    pub fn key(&mut self, provider: &Provider) -> Result<Option<String>, String> {
        let key = match (&provider.api_key, &provider.api_key_env) {
            (Some(secret), _) => {
                secrets::reveal(secret, &env).map_err(|error| error.to_string())?
            }
            (None, Some(variable)) => required(variable)?,
            (None, None) => return Ok(None),
        };
        self.secrets.push(key.clone());
        Ok(Some(key))
    }

    /// Fills in placeholders. An entry that is only an unset one is left out.
    pub fn expand<'a>(
        &mut self,
        entries: impl IntoIterator<Item = (&'a String, &'a Deferred)>,
    ) -> Result<Vec<(String, String)>, String> {
        let mut filled = Vec::new();
        for (name, text) in entries {
            if let Some(expanded) =
                secrets::expand(text, &env).map_err(|error| error.to_string())?
            {
                self.secrets.extend(expanded.secrets);
                filled.push((name.clone(), expanded.value));
            }
        }
        Ok(filled)
    }
}

fn required(variable: &str) -> Result<String, String> {
    let value =
        env(variable).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("the environment variable {variable} is not set"))
}
