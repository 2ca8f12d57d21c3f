//! Sends batches of spans to the OTLP collector.

use std::sync::Once;

use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use volery_spec::NotReady;

use crate::settings::TraceSettings;

pub(crate) struct Collector {
    settings: &'static TraceSettings,
    exporter: SpanExporter,
}

impl Collector {
    pub fn new(settings: &'static TraceSettings) -> Result<Self, NotReady> {
        let client = volery_http::client_for(&settings.endpoint)
            .timeout(settings.timeout)
            .default_headers(settings.headers.clone());
        let mut exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(client.build().map_err(|error| error.to_string())?)
            .with_endpoint(settings.endpoint.as_str())
            .with_protocol(settings.protocol)
            .with_timeout(settings.timeout)
            .build()
            .map_err(|_| "the exporter refused the `OTEL_EXPORTER_OTLP_*` variables")?;
        exporter.set_resource(&settings.resource);
        Ok(Self { settings, exporter })
    }

    /// The exporter retries within the timeout. After that the spans are dropped.
    pub async fn send(&self, batch: Vec<SpanData>) {
        let spans = batch.len();
        match self.exporter.export(batch).await {
            Ok(()) => tracing::debug!(target: "volery::telemetry", spans, "spans exported"),
            Err(error) => report_loss(self.settings, &error.to_string()),
        }
    }
}

/// Only the first loss in a process is worth a line on the terminal.
pub(crate) fn report_loss(settings: &TraceSettings, why: &str) {
    static FIRST: Once = Once::new();
    // Only the origin is shown, since the rest of a URL can hold a key.
    let collector = settings.endpoint.origin().ascii_serialization();
    tracing::warn!(target: "volery::telemetry", collector, why, "spans lost");
    FIRST.call_once(|| crate::warn(&format!("some traces did not reach {collector}: {why}")));
}
