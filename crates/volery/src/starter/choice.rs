//! Chooses the starter's provider and models: from the flags, or else from whichever API key is
//! set.

use volery_config::{Env, valid_name};
use volery_spec::{AgentKind, Invalid, Protocol, Vendor};

use super::StarterArgs;

/// Each vendor's model for the assistant, and a cheaper one for its sub-agents. With several keys
/// set, the first wins.
const MODELS: [(&str, &str, &str); 5] = [
    ("anthropic", "claude-sonnet-5-5", "claude-haiku-5-5"),
    ("openai", "gpt-6.1-sol", "gpt-6.1-terra"),
    ("google", "gemini-3.8-flash", "gemini-3.5-flash-lite"),
    ("deepseek", "deepseek-v4-pro", "deepseek-flash"),
    ("openrouter", "anthropic/claude-sonnet-5.5", "anthropic/claude-haiku-5.5"),
];

/// The name of a server that is given only by its URL.
const UNNAMED: &str = "local";

pub struct ModelChoice {
    pub provider: String,
    pub model: String,
    pub helper_model: String,
    /// Whether `model` is known to take a reasoning level. Some servers refuse one.
    pub reasons: bool,
    pub key_variable: Option<String>,
    /// A provider file to write. A built-in provider with its usual URL and key needs none.
    pub profile: Option<ProviderProfile>,
}

pub struct ProviderProfile {
    pub label: &'static str,
    pub base_url: String,
}

impl ModelChoice {
    /// Returns `None` if there is neither a flag nor a key. An error tells the user what to do.
    pub fn make(args: &StarterArgs, env: Env) -> Result<Option<Self>, Invalid> {
        let Some(provider) = provider(args, env)? else { return Ok(None) };
        let vendor = Vendor::named(&provider);
        if vendor.is_none() && args.base_url.is_none() {
            let names: Vec<_> = Vendor::ALL.iter().map(|vendor| vendor.name).collect();
            return Err(format!(
                "the provider `{provider}` is not built in. Give its --base-url, or use one of {}.",
                names.join(", ")
            )
            .into());
        }
        valid_name(&provider).map_err(|reason| format!("invalid --provider: {reason}."))?;
        let (model, helper_model) = match (&args.model, MODELS.iter().find(|it| it.0 == provider)) {
            (Some(model), _) => {
                let id = model.strip_prefix(&format!("{provider}/")).unwrap_or(model);
                (id, id)
            }
            (None, Some((_, model, cheaper))) => (*model, *cheaper),
            (None, None) => {
                return Err("this provider has no default model. Name one with --model.".into());
            }
        };
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        // What was given may be the key itself, so it is not repeated.
        if args.env.as_deref().is_some_and(|name| !is_name(name)) {
            return Err("--env takes the name of a variable, such as MY_KEY, not its value.".into());
        }
        let usual = vendor.and_then(|vendor| {
            let first = vendor.key_variables.first().copied().filter(|_| !vendor.is_local);
            set_key(vendor, env).or(first)
        });
        let base_url = args.base_url.as_deref().or(args.env.as_ref().and(vendor).map(|it| it.url));
        let label = match vendor.map(|vendor| vendor.protocol) {
            Some(Protocol::Openai) if args.base_url.is_none() => "responses",
            Some(protocol @ (Protocol::Anthropic | Protocol::Google)) => protocol.name(),
            _ => "openai_compat",
        };
        Ok(Some(Self {
            reasons: MODELS.iter().any(|it| [it.1, it.2].contains(&model)),
            model: model.into(),
            helper_model: helper_model.into(),
            key_variable: args.env.clone().or(usual.map(String::from)),
            profile: base_url.map(|url| ProviderProfile { label, base_url: url.into() }),
            provider,
        }))
    }
}

pub fn is_set(variable: &str, env: Env) -> bool {
    env(variable).is_some_and(|value| !value.trim().is_empty())
}

fn set_key(vendor: &Vendor, env: Env) -> Option<&'static str> {
    vendor.key_variables.iter().copied().find(|variable| is_set(variable, env))
}

fn provider(args: &StarterArgs, env: Env) -> Result<Option<String>, Invalid> {
    let prefix = args.model.as_deref().and_then(|model| Some(model.split_once('/')?.0));
    // With `--base-url`, the part before a slash belongs to the model's id, and does not name a
    // provider.
    let in_model = prefix.filter(|_| args.base_url.is_none());
    let unnamed = args.base_url.as_ref().map(|_| UNNAMED);
    if let Some(name) = args.provider.as_deref().or(in_model).or(unnamed) {
        return Ok(Some(name.into()));
    } else if args.env.is_some() {
        return Err(
            "--env needs --provider or --base-url, to say which provider the key is for.".into()
        );
    }
    match vendors().find(|vendor| set_key(vendor, env).is_some()) {
        None if args.model.is_some() => Err(no_key().into()),
        found => Ok(found.map(|vendor| vendor.name.into())),
    }
}

fn vendors() -> impl Iterator<Item = &'static Vendor> {
    MODELS.iter().filter_map(|(name, ..)| Vendor::named(name))
}

fn no_key() -> String {
    let variables: Vec<_> = vendors().filter_map(|it| it.key_variables.first().copied()).collect();
    format!(
        "no provider's key is set. Set one of {}, or name a server:\n  \
         volery init --provider ollama --model MODEL\n  \
         volery init --base-url URL --model MODEL [--env KEY_VARIABLE]",
        variables.join(", ")
    )
}

pub fn nothing_to_run() -> String {
    format!("{}\nOr install a coding CLI: {}.", no_key(), AgentKind::KNOWN.join(", "))
}
