//! Reads the `OTEL_*` variables. The SDK reads some of them itself, but silently ignores a bad
//! value, so all are checked here.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_otlp::Protocol;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::Sampler;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderMap;
use url::Url;
use volery_spec::Invalid;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
const OFF: &str = "No traces are exported.";

pub(crate) struct TraceSettings {
    pub endpoint: Url,
    pub protocol: Protocol,
    pub timeout: Duration,
    /// How long a finished span may wait for others to share its request.
    pub delay: Duration,
    pub batch: usize,
    pub sampler: Sampler,
    pub resource: Resource,
    pub has_content: bool,
    pub headers: HeaderMap,
}

static SETTINGS: LazyLock<Option<TraceSettings>> = LazyLock::new(|| {
    let mut variables = Variables::of(std::env::vars_os());
    let settings = variables.settings().inspect_err(|why| crate::warn(&format!("{why}. {OFF}")));
    let settings = settings.ok()??;
    for name in variables.unread() {
        crate::warn(&format!("{name} is not supported, and has no effect."));
    }
    Some(settings)
});

/// `None` if no traces are to be exported.
pub(crate) fn settings() -> Option<&'static TraceSettings> {
    SETTINGS.as_ref()
}

/// Warns on stderr about bad variables, once in each process.
pub fn check_settings() {
    settings();
}

/// Whether this variable can hold a collector's key.
pub fn is_credential(variable: &str) -> bool {
    variable.starts_with("OTEL_") && variable.ends_with("_HEADERS")
}

struct OtelVariable {
    name: String,
    value: String,
}

impl OtelVariable {
    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn must_be(&self, wanted: &str) -> Invalid {
        format!("{} is `{}`, and Volery supports {wanted}", self.name, self.value).into()
    }

    fn number<T: FromStr>(&self) -> Result<T, Invalid> {
        self.value.parse().map_err(|_| self.must_be("only a whole number there"))
    }

    /// An error does not quote the value, which may be a key.
    fn pairs(&self) -> Result<Vec<(String, String)>, Invalid> {
        let pair = |entry: &str| {
            let (key, value) = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
            Some((key.trim().into(), percent_decode_str(value.trim()).decode_utf8().ok()?.into()))
        };
        let entries = self.value.split(',').filter(|entry| !entry.trim().is_empty());
        let pairs: Option<Vec<_>> = entries.map(pair).collect();
        Ok(pairs
            .ok_or_else(|| format!("{} must have the form `name=value,name=value`", self.name))?)
    }
}

/// The `OTEL_*` variables that are set, and the names that have been looked up.
struct Variables {
    set: BTreeMap<String, String>,
    read: Vec<String>,
}

impl Variables {
    fn of(environment: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let set = environment.filter_map(|(name, value)| {
            let name = name.into_string().ok().filter(|name| name.starts_with("OTEL_"))?;
            Some((name, value.to_string_lossy().trim().to_owned()))
        });
        Self { set: set.collect(), read: Vec::new() }
    }

    fn get(&mut self, name: &str) -> Option<OtelVariable> {
        self.read.push(name.into());
        let value = self.set.get(name)?.clone();
        (!value.is_empty()).then(|| OtelVariable { name: name.into(), value })
    }

    /// Reads an OTLP option. The variable for traces overrides the one for all signals.
    fn otlp(&mut self, option: &str) -> Option<OtelVariable> {
        let general = self.get(&format!("OTEL_EXPORTER_OTLP_{option}"));
        self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{option}")).or(general)
    }

    /// The variables that are set but were not read. Those that tune metrics and logs are left out,
    /// since they are meant for other programs.
    fn unread(&self) -> impl Iterator<Item = String> {
        let set = self.set.iter().filter(|(_, value)| !value.is_empty() && *value != "none");
        set.map(|(name, _)| name.clone()).filter(|name| {
            let is_foreign = ["_METRIC", "_LOGS_", "_BLRP_"].iter().any(|it| name.contains(it));
            !self.read.contains(name) && (!is_foreign || name.ends_with("_EXPORTER"))
        })
    }

    fn settings(&mut self) -> Result<Option<TraceSettings>, Invalid> {
        let Some(endpoint) = self.endpoint()? else { return Ok(None) };
        let protocol = match self.otlp("PROTOCOL") {
            Some(it) if it.is("http/json") => Protocol::HttpJson,
            Some(it) if !it.is("http/protobuf") => {
                return Err(it.must_be("`http/protobuf` and `http/json`, usually on port 4318"));
            }
            _ => Protocol::HttpBinary,
        };
        if let Some(it) = self.otlp("COMPRESSION").filter(|it| !it.is("gzip") && !it.is("none")) {
            return Err(it.must_be("`gzip` and `none`"));
        }
        let has_content = match self.get(CONTENT) {
            Some(it) if it.is("true") || it.is("span_only") || it.is("span_and_event") => true,
            Some(it) if !it.is("false") && !it.is("no_content") => {
                return Err(it.must_be("`true`, `span_only`, `false` and `no_content`"));
            }
            _ => false,
        };
        // Marked as read: Volery always follows the latest conventions, so there is nothing to opt
        // in to.
        self.get("OTEL_SEMCONV_STABILITY_OPT_IN");
        let timeout = self.otlp("TIMEOUT").map_or(Ok(10_000), |it| it.number::<u32>())?;
        let delay =
            self.get("OTEL_BSP_SCHEDULE_DELAY").map_or(Ok(1000), |it| it.number::<u32>())?;
        let batch = self.get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").map(|it| it.number::<usize>());
        Ok(Some(TraceSettings {
            endpoint,
            protocol,
            // By the specification, 0 is no limit.
            timeout: Duration::from_millis(if timeout == 0 { u32::MAX } else { timeout }.into()),
            delay: Duration::from_millis(delay.into()),
            batch: batch.unwrap_or(Ok(if has_content { 32 } else { 512 }))?.clamp(1, 4096),
            sampler: self.sampler()?,
            resource: self.resource()?,
            has_content,
            headers: self.headers()?,
        }))
    }

    fn endpoint(&mut self) -> Result<Option<Url>, Invalid> {
        let (exporter, written) = (self.get("OTEL_TRACES_EXPORTER"), self.otlp("ENDPOINT"));
        if exporter.as_ref().map_or(written.is_none(), |it| it.is("none")) {
            return Ok(None);
        }
        match self.get("OTEL_SDK_DISABLED") {
            Some(it) if it.is("true") => return Ok(None),
            Some(it) if !it.is("false") => return Err(it.must_be("`true` and `false`")),
            _ => {}
        }
        if let Some(it) = exporter.filter(|it| !it.is("otlp")) {
            return Err(it.must_be("`otlp` and `none`"));
        }
        let OtelVariable { name, value } =
            written.unwrap_or(OtelVariable { name: String::new(), value: DEFAULT_ENDPOINT.into() });
        let url = volery_spec::http_url(&value);
        let mut url =
            url.ok_or(format!("{name} must be a URL that starts with http:// or https://"))?;
        if !name.contains("_TRACES_") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        Ok(Some(url))
    }

    /// No trace has a parent outside Volery, so a `parentbased_` sampler acts as its root does.
    fn sampler(&mut self) -> Result<Sampler, Invalid> {
        let argument = self.get("OTEL_TRACES_SAMPLER_ARG");
        let Some(name) = self.get("OTEL_TRACES_SAMPLER") else { return Ok(Sampler::AlwaysOn) };
        match (name.value.to_lowercase().trim_start_matches("parentbased_"), argument) {
            ("always_on", _) | ("traceidratio", None) => Ok(Sampler::AlwaysOn),
            ("always_off", _) => Ok(Sampler::AlwaysOff),
            ("traceidratio", Some(it)) => {
                let ratio = it.value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                ratio.map(Sampler::TraceIdRatioBased).ok_or(it.must_be("a ratio from 0 to 1"))
            }
            _ => Err(name.must_be(
                "`always_on`, `always_off` and `traceidratio`, each also with `parentbased_`",
            )),
        }
    }

    fn resource(&mut self) -> Result<Resource, Invalid> {
        let written = self.get("OTEL_RESOURCE_ATTRIBUTES").map(|it| it.pairs()).transpose()?;
        let name = self.get("OTEL_SERVICE_NAME").map(|it| ("service.name".into(), it.value));
        let written = written.into_iter().flatten().chain(name);
        Ok(Resource::builder_empty()
            .with_detector(Box::new(TelemetryResourceDetector))
            .with_service_name("volery")
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_attributes(written.map(|(key, value)| KeyValue::new(key, value)))
            .build())
    }

    fn headers(&mut self) -> Result<HeaderMap, Invalid> {
        let Some(written) = self.otlp("HEADERS") else { return Ok(HeaderMap::new()) };
        let header = |(name, value): (String, String)| volery_http::header(&name, &value).ok();
        let headers: Option<HeaderMap> = written.pairs()?.into_iter().map(header).collect();
        headers.ok_or(
            format!("{} has a character that is not allowed in an HTTP header", written.name)
                .into(),
        )
    }
}

impl TraceSettings {
    /// The headers' values. The token of `Bearer TOKEN` is a secret by itself.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let values = self.headers.values().filter_map(|it| str::from_utf8(it.as_bytes()).ok());
        values.flat_map(|it| [it, it.split_once(' ').map_or(it, |it| it.1)]).map(String::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:1/otlp/");

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        Variables::of(pairs.iter().map(|(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn only_the_general_endpoint_gets_the_path_for_traces() {
        let endpoint =
            |pairs: &[(&str, &str)]| variables(pairs).endpoint().unwrap().map(String::from);
        let own = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://localhost:2/in");
        assert_eq!(endpoint(&[ENDPOINT]).unwrap(), "http://localhost:1/otlp/v1/traces");
        assert_eq!(endpoint(&[ENDPOINT, own]).unwrap(), own.1);
        assert_eq!(
            endpoint(&[("OTEL_TRACES_EXPORTER", "otlp")]).unwrap(),
            "http://localhost:4318/v1/traces"
        );
        for off in [("OTEL_TRACES_EXPORTER", "none"), ("OTEL_SDK_DISABLED", "TRUE")] {
            assert_eq!(endpoint(&[ENDPOINT, off]), None);
        }
        assert_eq!(endpoint(&[]), None);
    }

    #[test]
    fn a_bad_value_is_refused_by_name_and_a_header_is_never_quoted() {
        for bad in [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s"),
            ("OTEL_TRACES_SAMPLER", "sometimes"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "hunter2"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2%0A"),
        ] {
            let error = variables(&[ENDPOINT, bad]).settings().err().unwrap();
            assert!(error.contains(bad.0) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_bearer_token_is_a_secret_without_its_scheme() {
        let headers = ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20hunter2");
        let settings = variables(&[ENDPOINT, headers]).settings().unwrap().unwrap();
        assert_eq!(Vec::from_iter(settings.secrets()), ["Bearer hunter2", "hunter2"]);
    }

    #[test]
    fn an_unsupported_variable_is_named_unless_it_asks_for_nothing_or_tunes_other_signals() {
        let mut variables = variables(&[
            ENDPOINT,
            ("OTEL_PROPAGATORS", "b3"),
            ("OTEL_METRICS_EXPORTER", "otlp"),
            ("OTEL_LOGS_EXPORTER", "none"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "10"),
        ]);
        variables.settings().unwrap();
        assert_eq!(
            Vec::from_iter(variables.unread()),
            ["OTEL_METRICS_EXPORTER", "OTEL_PROPAGATORS"]
        );
    }
}
