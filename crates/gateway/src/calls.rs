//! One CLI's model calls: what each may cost, its reservation, and its way to the provider.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http::request::Parts;
use http::{StatusCode, header};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use volery_core::{ModelJob, Rates, RequestEstimate, Usage, Usd};
use volery_models::{Pricing, Seller};
use volery_proxy::{Request, Response};
use volery_secrets::Secrets;
use volery_spec::{Price, Protocol};

use crate::body::{CountedBody, RequestBody};
use crate::budget::{BudgetSink, OpenCall, search_fee};
use crate::cap::OutputCap;
use crate::inspect::WebAccess;
use crate::rejection::Rejection;
use crate::reply::MeteredReply;
use crate::server::ApiServer;
use crate::upstream;

/// A CLI has a conversation for each of its sub-agents, and for its side calls.
const MOST_CONVERSATIONS: usize = 8;
const MOST_PRICES: usize = 32;
const MOST_NAME_BYTES: usize = 200;

/// The fields of a request that may change its price.
const PRICED_FIELDS: [&str; 4] = ["service_tier", "serviceTier", "speed", "web_search_options"];

/// What the project gives a gateway.
pub struct GatewayContext {
    /// These are masked in requests. The CLI's credentials are added to them.
    pub secrets: Arc<Secrets>,
    pub budget: BudgetSink,
    /// The prices that presets give, by the model's id.
    pub prices: Vec<(String, Price)>,
    pub web: WebAccess,
}

pub(crate) struct ModelCalls {
    context: GatewayContext,
    /// The latest request of each conversation, newest first.
    counted: Mutex<VecDeque<Arc<CountedBody>>>,
    prices: Mutex<HashMap<String, Arc<Pricing>>>,
}

impl ModelCalls {
    pub fn new(context: GatewayContext) -> Self {
        Self { context, counted: Mutex::default(), prices: Mutex::default() }
    }

    /// The body of a request that costs nothing, made fit to leave.
    pub fn inspected(&self, protocol: Protocol, bytes: &Bytes) -> Result<Bytes, Rejection> {
        let mut body = RequestBody::split(protocol, bytes)?;
        body.inspect(None, &self.context.secrets, self.context.web)?;
        Ok(body.to_bytes(&[]))
    }

    pub async fn generate(
        self: &Arc<Self>,
        server: &ApiServer,
        (protocol, model): (Protocol, Option<String>),
        head: Parts,
        bytes: Bytes,
    ) -> Result<Response, Rejection> {
        let mut body = RequestBody::split(protocol, &bytes)?;
        let model = model.or_else(|| body.get("model").as_str().map(String::from));
        let model = model.filter(|name| name.len() <= MOST_NAME_BYTES);
        let model = model.ok_or_else(|| Rejection::for_good("the request names no model"))?;
        let earlier = self.continued_by(&model, &body);
        body.inspect(earlier.as_ref().map(|it| &it.body), &self.context.secrets, self.context.web)?;

        let (cap, pricing) = (OutputCap::of(&body)?, self.pricing(server, &model, &body));
        let estimate = estimate(&body, earlier.as_ref().map(|it| it.usage), &pricing, &cap);
        let named = (protocol, model.clone());
        let call = OpenCall::reserve(&self.context.budget, named, pricing, estimate, cap.min());
        let mut call = call.await.ok_or_else(|| {
            Rejection::for_good("the project's limits, or the end of the turn, stop this call")
        })?;

        let takes_cap = cap.is_written() || !server.takes_no_cap.load(Ordering::Relaxed);
        let mut sends_cap = call.is_lowered() && takes_cap;
        let (response, secrets) = loop {
            let changes = if sends_cap { cap.lowered(&body, call.flight.cap) } else { Vec::new() };
            let sent = send(server, head.clone(), body.to_bytes(&changes), || call.start()).await;
            let (response, secrets) = sent.inspect_err(|_| call.reader = None)?;
            if response.status().is_success() {
                break (response, secrets);
            }
            call.reader = None;
            // The cap that was added may be what it rejects.
            if !(sends_cap && !cap.is_written() && matches!(response.status().as_u16(), 400 | 422))
            {
                return Ok(upstream::without_secrets(
                    upstream::read_whole(response).await?,
                    &secrets,
                ));
            }
            sends_cap = false;
        };
        let cuts_at_cap = call.is_lowered() && !sends_cap;
        server.takes_no_cap.fetch_or(cuts_at_cap, Ordering::Relaxed);

        let calls = self.clone();
        let remember = move |usage: Usage| {
            if !usage.estimated && usage.input > 0 {
                calls.remember(CountedBody { model, body, usage }, earlier);
            }
        };
        let on_booked = Some(Box::new(remember) as Box<dyn FnOnce(Usage) + Send>);
        MeteredReply { call, cuts_at_cap, secrets, on_booked }.pass_on(response).await
    }

    /// The earlier request of which this one repeats the most.
    fn continued_by(&self, model: &str, body: &RequestBody) -> Option<Arc<CountedBody>> {
        let counted = self.counted.lock();
        let alike =
            counted.iter().filter(|it| it.model == model && it.body.protocol == body.protocol);
        alike.rev().max_by_key(|earlier| body.shared_bytes(&earlier.body)).cloned()
    }

    fn remember(&self, new: CountedBody, earlier: Option<Arc<CountedBody>>) {
        let goes_on = |it: &Arc<CountedBody>| {
            new.body.shared_bytes(&it.body) > it.body.original_bytes() / 10 * 9
        };
        let (replaced, mut counted) = (earlier.filter(goes_on), self.counted.lock());
        counted.retain(|it| replaced.as_ref().is_none_or(|replaced| !Arc::ptr_eq(it, replaced)));
        counted.push_front(new.into());
        counted.truncate(MOST_CONVERSATIONS);
    }

    fn pricing(&self, server: &ApiServer, model: &str, body: &RequestBody) -> Arc<Pricing> {
        let given = PRICED_FIELDS.iter().map(|key| (key.to_string(), body.get(key)));
        let mut options: Map<String, Value> = given.filter(|(_, it)| !it.is_null()).collect();
        if body.has_long_cache() {
            options.insert("cache_control".into(), json!({"ttl": "1h"}));
        }
        let mut prices = self.prices.lock();
        if prices.len() >= MOST_PRICES {
            prices.clear();
        }
        let find = || match self.context.prices.iter().find(|(id, _)| id == model) {
            Some((_, price)) => Pricing::written(*price),
            None => {
                Pricing::of_request(&Seller::at(server.url.clone(), server.vendor), model, &options)
            }
        };
        let key = json!([server.url.as_str(), model, options]).to_string();
        prices.entry(key).or_insert_with(|| find().into()).clone()
    }
}

fn estimate(
    body: &RequestBody,
    earlier: Option<Usage>,
    pricing: &Pricing,
    cap: &OutputCap,
) -> RequestEstimate {
    let (likely, most) = body.input_tokens(earlier);
    let fees = Usd::from(body.searches() as f64 * search_fee(body.protocol));
    let with_fees = |rates: Rates| Rates { fee: Usd(rates.fee.0.saturating_add(fees.0)), ..rates };
    RequestEstimate {
        job: ModelJob::Reply,
        bytes: body.original_bytes() as u64,
        likely_input: likely.min(most),
        max_input: most,
        window: 0,
        cap: cap.asked(),
        can_grow: false,
        rates: pricing.rates(most).map(with_fees),
    }
}

/// Sends the request with its credentials, and also returns their secrets. `on_leaving` is called once
/// nothing but the network can stop it.
pub(crate) async fn send(
    server: &ApiServer,
    mut head: Parts,
    body: Bytes,
    on_leaving: impl FnOnce(),
) -> Result<(Response, Vec<String>), Rejection> {
    let given = server.authorize(&mut head).await?;
    head.headers.remove(header::CONTENT_LENGTH);
    on_leaving();
    let response = upstream::send(Request::from_parts(head, body.into())).await?;
    let is_rejected = response.status() == StatusCode::UNAUTHORIZED;
    let mut secrets = Vec::new();
    for (credential, secret) in given {
        if is_rejected {
            credential.note_rejected(&secret).await;
        }
        secrets.push(secret);
    }
    Ok((response, secrets))
}
