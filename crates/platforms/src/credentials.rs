//! Where a platform is and how to sign in, with the environment filled in.

use url::Url;
use volery_spec::{self as spec, NotReady, Secret};

use crate::PlatformError;

const BAD_DOMAIN: &str = "set `domain` to `feishu`, `lark` or an HTTP URL";

/// It does not implement `Debug`, which would show the secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    /// The base URL of the platform's API.
    pub base: Url,
    pub app_id: String,
    pub app_secret: String,
    /// The bot's own id. If it is not configured, the platform is asked.
    pub bot_id: Option<String>,
    /// The recipient of `Destination::Fallback`.
    pub fallback: Option<String>,
}

impl Credentials {
    /// Takes each value from the configuration, or else from the variable that it names.
    pub fn read(
        platform: &spec::PlatformSpec,
        variable: impl Fn(&str) -> Option<String>,
        reveal: impl Fn(&Secret) -> Result<String, NotReady>,
    ) -> Result<Self, PlatformError> {
        let filled = |value: String| Some(value.trim().to_owned()).filter(|it| !it.is_empty());
        let either = |value: Option<String>, name: Option<&String>| {
            value.and_then(filled).or_else(|| variable(name?).and_then(filled))
        };
        let required = |value, field: &str, name: &String| {
            let fix = || format!("set the variable {name}, or `{field}` in the project file");
            either(value, Some(name)).ok_or_else(|| PlatformError::NeedsPerson(fix()))
        };
        let secret = platform.app_secret.as_ref().map(reveal).transpose();
        let secret =
            secret.map_err(|why| PlatformError::NeedsPerson(format!("`app_secret`: {why}")))?;
        let spec::PlatformSpec { inbound, outbound, .. } = platform;
        let base = Url::parse(platform.domain.url()).ok();
        let base = base.filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self {
            base: base.ok_or_else(|| PlatformError::NeedsPerson(BAD_DOMAIN.into()))?,
            app_id: required(platform.app_id.clone(), "app_id", &platform.app_id_env)?,
            app_secret: required(secret, "app_secret", &platform.app_secret_env)?,
            bot_id: either(inbound.bot_open_id.clone(), Some(&inbound.bot_open_id_env)),
            fallback: either(
                outbound.default_receive_id.clone(),
                outbound.default_receive_id_env.as_ref(),
            ),
        })
    }
}
