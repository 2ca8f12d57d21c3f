//! Turns providers and presets into models, reading keys and URLs from the environment.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use volery_config::secrets;
use volery_models::{Endpoint, Model, Pricing, ProviderAccess, Seller};
use volery_secrets::{SecretValue, secrets_in};
use volery_spec::{
    AgentSpec, Backend, Deferred, Models, NotReady, PlatformSpec, Preset, Provider, SiteEntry,
    Spec, Timeout, Tuning, Vendor,
};

pub fn app_secret(platform: &PlatformSpec) -> Result<String, NotReady> {
    match &platform.app_secret {
        Some(secret) => secrets::reveal(secret, &volery_config::variable).map_err(NotReady::new),
        None => required(&platform.app_secret_env),
    }
}

/// Resolves each setting once, and remembers every secret that it saw so that they can be masked.
pub struct Resolver {
    endpoints: HashMap<String, Result<Arc<Endpoint>, NotReady>>,
    /// Agents with the same settings share a model, and what has been learnt of its limits.
    models: HashMap<String, Vec<(Tuning, Model)>>,
    pub secrets: Vec<SecretValue>,
    /// Its models only encode requests, so they need no key and no server.
    is_offline: bool,
}

/// All that a request for embeddings needs.
pub struct Embedding {
    pub connection: ProviderAccess,
    /// The id that the provider knows it by.
    pub model: String,
    pub dimensions: Option<u32>,
    pub timeout: Option<Duration>,
    pub pricing: Pricing,
}

impl Default for Resolver {
    fn default() -> Self {
        let variables = Vendor::ALL.iter().flat_map(|vendor| vendor.key_variables);
        let secrets =
            variables.filter_map(|variable| required(variable).ok()).map(Into::into).collect();
        Self { endpoints: HashMap::new(), models: HashMap::new(), secrets, is_offline: false }
    }
}

impl Resolver {
    pub fn offline() -> Self {
        Self { is_offline: true, ..Self::default() }
    }

    /// `name` is a concrete preset or `<vendor>/<model>`.
    pub fn model(&mut self, spec: &Spec, name: &str, agent: &AgentSpec) -> Result<Model, NotReady> {
        let tuning = Tuning::from(agent);
        let mut known = self.models.get(name).into_iter().flatten();
        if let Some((_, model)) = known.find(|(other, _)| *other == tuning) {
            return Ok(model.clone());
        }
        let model = self.build(&spec.backend.runner.models, name, &tuning)?;
        self.models.entry(name.into()).or_default().push((tuning, model.clone()));
        Ok(model)
    }

    pub fn embedding(&mut self, spec: &Spec, name: &str) -> Result<Embedding, NotReady> {
        let models = &spec.backend.runner.models;
        let (preset, provider_name, provider) = look_up(models, name)?;
        let mut connection =
            self.connection(&provider_name, &provider, models.vendor(&provider_name))?;
        connection.headers.extend(self.preset_headers(name, &preset)?);
        let url = connection.base_url.parse().map_err(|error| format!("its base URL: {error}"))?;
        Ok(Embedding {
            pricing: Pricing::of(&Seller::new(&provider_name, &provider, url), &preset),
            connection,
            model: preset.api_id().into(),
            dimensions: preset.dimensions,
            timeout: preset.timeout_ms.or(provider.timeout_ms).and_then(Timeout::limit),
        })
    }

    fn build(&mut self, models: &Models, name: &str, tuning: &Tuning) -> Result<Model, NotReady> {
        let (mut preset, provider_name, provider) = look_up(models, name)?;
        if let Some(script) = provider.script.as_ref().filter(|_| !self.is_offline) {
            preset.max_output_tokens = tuning.max_tokens.or(preset.max_output_tokens);
            return Ok(Model::scripted(script.clone(), &preset));
        }
        let endpoint = self.endpoint(&provider_name, &provider, models.vendor(&provider_name))?;
        let headers = self.preset_headers(name, &preset)?;
        Model::remote(endpoint, preset, tuning, &headers).map_err(|failure| failure.message.into())
    }

    fn preset_headers(
        &mut self,
        name: &str,
        preset: &Preset,
    ) -> Result<Vec<(String, String)>, NotReady> {
        self.expand(&preset.headers)
            .map_err(|error| error.about(format_args!("the headers of preset `{name}`")))
    }

    fn endpoint(
        &mut self,
        name: &str,
        provider: &Provider,
        vendor: Option<&Vendor>,
    ) -> Result<Arc<Endpoint>, NotReady> {
        if let Some(endpoint) = self.endpoints.get(name) {
            return endpoint.clone();
        }
        let endpoint = self.connection(name, provider, vendor).and_then(|connection| {
            Endpoint::new(name, provider, &connection)
                .map(Arc::new)
                .map_err(|failure| failure.message.into())
        });
        self.endpoints.insert(name.into(), endpoint.clone());
        endpoint
    }

    fn connection(
        &mut self,
        name: &str,
        provider: &Provider,
        vendor: Option<&Vendor>,
    ) -> Result<ProviderAccess, NotReady> {
        if self.is_offline {
            // Some fields of a request depend on its host. Without TLS, no certificates are read.
            let url = provider.base_url.clone().or(vendor.map(|vendor| vendor.base_url(None)));
            let address = url.as_ref().and_then(|url| url.split_once("://")?.1.split('/').next());
            let host = address.and_then(|it| it.rsplit('@').next()).filter(|it| !it.contains('['));
            let base_url = format!("http://{}", host.unwrap_or("localhost"));
            return Ok(ProviderAccess { base_url, key: None, headers: Vec::new() });
        }
        let key = match (self.key(provider), vendor) {
            (Ok(None), Some(vendor)) => vendor_key(vendor),
            (written, _) => written,
        };
        let key = key.map_err(|error| error.about(format_args!("provider `{name}` has no key")))?;
        let base_url = match (&provider.base_url, &provider.base_url_env, vendor) {
            (Some(url), ..) => Ok(url.clone()),
            (None, Some(variable), _) => required(variable),
            (None, None, Some(vendor)) => {
                Ok(vendor.base_url(first_set(vendor.url_variables).as_deref()))
            }
            (None, None, None) => Err("set `base_url`".into()),
        };
        let base_url =
            base_url.map_err(|error| error.about(format_args!("provider `{name}` has no URL")))?;
        let headers = self
            .expand(&provider.headers)
            .map_err(|error| error.about(format_args!("the headers of provider `{name}`")))?;
        Ok(ProviderAccess { base_url, key, headers })
    }

    pub fn key(&mut self, provider: &Provider) -> Result<Option<String>, NotReady> {
        let key = match (&provider.api_key, &provider.api_key_env) {
            (Some(secret), _) => {
                secrets::reveal(secret, &volery_config::variable).map_err(NotReady::new)?
            }
            (None, Some(variable)) => required(variable)?,
            (None, None) => return Ok(None),
        };
        self.secrets.push(key.clone().into());
        Ok(Some(key))
    }

    /// The configuration with its secrets in place of their fingerprints. It must never be stored.
    pub fn restored(&mut self, spec: &Spec) -> Result<Spec, NotReady> {
        let mut spec = spec.clone();
        self.secrets.extend(secrets::restore(&mut spec).map_err(NotReady::new)?);
        Ok(spec)
    }

    /// Adds the chat platforms' secrets to those that are masked, though only a bridge uses them.
    pub fn note_app_secrets(&mut self, spec: &Spec) {
        self.secrets
            .extend(spec.platforms.iter().filter_map(|it| Some(app_secret(it).ok()?.into())));
    }

    /// The proxy variables that the configuration gives commands.
    pub fn proxy(&mut self, backend: &Backend) -> Result<Vec<(String, String)>, NotReady> {
        let written = volery_sandbox::backend(backend.kind).proxy_settings(backend);
        let filled = self.expand(written.iter().map(|(name, text)| (name, text)));
        let filled = filled.map_err(|error| error.about("`backend.docker.proxy`"))?;
        // A proxy may be written with no scheme.
        for (name, address) in filled.iter().filter(|(_, address)| !address.contains("://")) {
            self.secrets.extend(secrets_in(name, &format!("http://{address}")));
        }
        Ok(filled)
    }

    pub fn site_headers(&mut self, entry: &SiteEntry) -> Result<Vec<(String, String)>, NotReady> {
        let headers = self.expand(entry.headers());
        let host = &entry.host().0;
        headers.map_err(|why| why.about(format_args!("the headers of {host} in `backend.network`")))
    }

    pub fn http_tool_headers(&mut self, spec: &Spec) -> Result<Vec<(String, String)>, NotReady> {
        let headers = self.expand(spec.tools.http.iter().flat_map(|http| &http.headers));
        headers.map_err(|why| why.about("the headers of the HTTP tools"))
    }

    /// No agent can start without these, whatever its engine.
    pub fn check_headers(&mut self, spec: &Spec) -> Result<(), NotReady> {
        let mut listed = spec.backend.network.listed();
        listed.try_for_each(|(_, entry)| self.site_headers(entry).map(drop))?;
        self.http_tool_headers(spec).map(drop)
    }

    /// Fills in placeholders. An entry that is only an unset one is left out.
    pub fn expand<'a>(
        &mut self,
        entries: impl IntoIterator<Item = (&'a String, &'a Deferred)>,
    ) -> Result<Vec<(String, String)>, NotReady> {
        let mut filled = Vec::new();
        for (name, text) in entries.into_iter().filter(|_| !self.is_offline) {
            if let Some(expanded) =
                secrets::expand(name, text, &volery_config::variable).map_err(NotReady::new)?
            {
                self.secrets.extend(expanded.secrets);
                filled.push((name.clone(), expanded.value));
            }
        }
        Ok(filled)
    }
}

/// The preset called `name`, with its provider's name and settings.
fn look_up<'a>(
    models: &'a Models,
    name: &str,
) -> Result<(Preset, String, Cow<'a, Provider>), NotReady> {
    let unknown = || format!("the model `{name}` has no provider");
    let preset = models.preset(name).ok_or_else(unknown)?.into_owned();
    let provider_name = preset.provider.clone().ok_or_else(unknown)?;
    let provider = models.provider(&provider_name).ok_or_else(unknown)?;
    Ok((preset, provider_name, provider))
}

fn vendor_key(vendor: &Vendor) -> Result<Option<String>, NotReady> {
    match first_set(vendor.key_variables) {
        None if !vendor.is_local => Err(format!(
            "the environment variable {} is not set",
            vendor.key_variables.join(" or ")
        )
        .into()),
        key => Ok(key),
    }
}

fn first_set(variables: &[&str]) -> Option<String> {
    variables.iter().find_map(|variable| required(variable).ok())
}

fn required(variable: &str) -> Result<String, NotReady> {
    let value = volery_config::variable(variable)
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("the environment variable {variable} is not set").into())
}
