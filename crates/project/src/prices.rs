//! What the user is told of a model that has no known price.

use std::collections::BTreeSet;

use volery_core::Usd;
use volery_models::{NoPrice, Pricing, Seller};
use volery_spec::{AgentSpec, Price, Spec, is_this_machine};

use crate::Error;

/// Fails if a written `usd` would rest on a guess, for a model that the configuration uses.
pub fn check_prices(spec: &Spec) -> Result<(), Error> {
    let skills = spec.skills.values().filter_map(|skill| skill.model.as_ref());
    let others = skills.chain(spec.tools.kb.iter().flat_map(|kb| &kb.model));
    let agents = spec.agents.values().filter(|agent| agent.coder().is_none());
    let uses = agents.map(|it| (&it.model, Some(it))).chain(others.map(|model| (model, None)));
    let faults: BTreeSet<String> =
        uses.filter_map(|(model, agent)| missing_price(spec, model, agent)).collect();
    match faults.is_empty() {
        true => Ok(()),
        false => Err(Error::Usage(Vec::from_iter(faults).join("\n"))),
    }
}

/// What the person must do before `model`, which may stand for a list, can be used. It needs no key.
pub fn missing_price(spec: &Spec, model: &str, agent: Option<&AgentSpec>) -> Option<String> {
    let models = &spec.backend.runner.models;
    let fault = |name: &String| {
        let preset = models.preset(name)?;
        let (provider_name, provider) =
            models.providers.get_key_value(preset.provider.as_ref()?)?;
        let from_variable = || volery_config::variable(provider.base_url_env.as_ref()?);
        let url = provider.base_url.clone().or_else(from_variable)?.trim().parse().ok();
        let seller = Seller::new(provider_name, provider, url.filter(|it| !is_this_machine(it))?);
        price_fault(spec, name, agent, &Pricing::of(&seller, &preset))
    };
    requires_prices(spec, agent).then(|| models.candidates(model).iter().find_map(fault))?
}

fn requires_prices(spec: &Spec, agent: Option<&AgentSpec>) -> bool {
    spec.limits.require_prices || agent.is_some_and(|agent| agent.limits.usd > 0.0)
}

/// As [`missing_price`], for a model whose tariff is at hand.
pub fn price_fault(
    spec: &Spec,
    model: &str,
    agent: Option<&AgentSpec>,
    pricing: &Pricing,
) -> Option<String> {
    let is_unknown = matches!(pricing.no_price(), Some(NoPrice::UnknownServer(_)));
    (is_unknown && requires_prices(spec, agent)).then(|| {
        format!(
            "the model `{model}` has no known price, so a `usd` limit cannot bind it. Write \
             `price: {{ input: N, output: N }}` in its preset, in dollars for a million tokens, with 0 \
             for a server that costs nothing."
        )
    })
}

/// How the model is charged, if that is not by a known price and a limit in dollars applies.
pub fn price_notice(spec: &Spec, model: &str, pricing: &Pricing) -> Option<String> {
    let shown = |Price { input, output, .. }| {
        format!("{} in and {} out for a million tokens", Usd::from(input), Usd::from(output))
    };
    let how = match pricing.no_price()? {
        NoPrice::Vendor(vendor, price) => {
            format!("it is charged at {vendor}'s dearest rate, {}", shown(price))
        }
        NoPrice::UnknownServer(price) => format!("it is charged at an assumed {}", shown(price)),
        NoPrice::Local if spec.limits.usd == 0.0 || spec.limits.tokens.is_some() => return None,
        NoPrice::Local => {
            return Some(format!(
                "{model} runs on your own server and has no price, so limits.tokens binds it and not \
                 limits.usd. If it costs money, set `price` in its preset"
            ));
        }
    };
    Some(format!("{model} has no known price, so {how}. Set `price` in a preset for it"))
}
