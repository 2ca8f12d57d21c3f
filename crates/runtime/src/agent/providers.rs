//! Turns providers and presets into models, reading keys and URLs from the environment.

use std::collections::HashMap;
use std::sync::Arc;

use volery_config::secrets;
use volery_models::{Connection, Endpoint, Model};
use volery_spec::{Deferred, Models, Provider, Spec, Vendor};

pub(super) fn env(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Resolves each setting once, and remembers every secret that it saw so that they can be masked.
pub(super) struct Resolver {
    endpoints: HashMap<String, Result<Arc<Endpoint>, String>>,
    /// Agents share a model, and with it what has been learnt of its limits.
    models: HashMap<String, Model>,
    pub secrets: Vec<String>,
}

impl Default for Resolver {
    fn default() -> Self {
        let variables = Vendor::ALL.iter().flat_map(|vendor| vendor.key_variables);
        let secrets = variables.filter_map(|variable| required(variable).ok()).collect();
        Self { endpoints: HashMap::new(), models: HashMap::new(), secrets }
    }
}

impl Resolver {
    /// `name` is a concrete preset or `<vendor>/<model>`. On an error, what the person must do.
    pub fn model(&mut self, spec: &Spec, name: &str) -> Result<Model, String> {
        if let Some(model) = self.models.get(name) {
            return Ok(model.clone());
        }
        let model = self.build(&spec.backend.runner.models, name)?;
        self.models.insert(name.into(), model.clone());
        Ok(model)
    }

    fn build(&mut self, models: &Models, preset_name: &str) -> Result<Model, String> {
        let unknown = || format!("the model `{preset_name}` has no provider");
        let preset = models.preset(preset_name).ok_or_else(unknown)?;
        let name = preset.provider.as_ref().ok_or_else(unknown)?;
        let provider = models.provider(name).ok_or_else(unknown)?;
        if let Some(script) = &provider.script {
            return Ok(Model::scripted(script.clone(), &preset));
        }
        if !self.endpoints.contains_key(name) {
            let endpoint = self.endpoint(name, &provider, models.vendor(name));
            self.endpoints.insert(name.clone(), endpoint);
        }
        let endpoint = self.endpoints.get(name).cloned().ok_or_else(unknown)??;
        let headers = self
            .expand(&preset.headers)
            .map_err(|error| format!("the headers of preset `{preset_name}`: {error}"))?;
        Model::remote(endpoint, preset.into_owned(), &headers).map_err(|failure| failure.message)
    }

    fn endpoint(
        &mut self,
        name: &str,
        provider: &Provider,
        vendor: Option<&Vendor>,
    ) -> Result<Arc<Endpoint>, String> {
        let key = match (self.key(provider), vendor) {
            (Ok(None), Some(vendor)) => vendor_key(vendor),
            (written, _) => written,
        };
        let key = key.map_err(|error| format!("provider `{name}` has no key: {error}"))?;
        let base_url = match (&provider.base_url, &provider.base_url_env, vendor) {
            (Some(url), ..) => Ok(url.clone()),
            (None, Some(variable), _) => required(variable),
            (None, None, Some(vendor)) => {
                Ok(vendor.base_url(first_set(vendor.url_variables).as_deref()))
            }
            (None, None, None) => Err("set `base_url`".into()),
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

fn vendor_key(vendor: &Vendor) -> Result<Option<String>, String> {
    match first_set(vendor.key_variables) {
        None if !vendor.is_local => Err(format!(
            "the environment variable {} is not set",
            vendor.key_variables.join(" or ")
        )),
        key => Ok(key),
    }
}

fn first_set(variables: &[&str]) -> Option<String> {
    variables.iter().find_map(|variable| required(variable).ok())
}

fn required(variable: &str) -> Result<String, String> {
    let value =
        env(variable).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("the environment variable {variable} is not set"))
}
