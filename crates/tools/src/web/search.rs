//! Web search through DuckDuckGo's HTML page or SearXNG's JSON, and Wikipedia through MediaWiki's API.

use std::sync::Arc;
use std::time::Duration;

use htmd::HtmlToMarkdown;
use htmd::node::Node;
use reqwest::StatusCode;
use serde_json::{Value, json};
use url::Url;
use volery_sandbox::Worker;
use volery_spec::text::one_line;
use volery_spec::{SearchProvider, Span, Spec, StepFailure, Tool, ToolError};

use super::address::check_url;
use super::download::{HttpDocument, HttpExchange};
use super::page::with_limits;
use crate::context::{TextResult, ToolContext};
use crate::convert::convert;
use crate::overflow::bounded;

const DUCKDUCKGO: &str = "https://html.duckduckgo.com/html/";

pub(crate) const RESULT_PAGE: Worker = Worker::new("read-search-page", read_result_page);

#[derive(Debug)]
pub(crate) struct WebQuery {
    pub source: SearchSource,
    pub query: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SearchSource {
    Web,
    Wikipedia,
}

#[derive(Clone, Copy, PartialEq)]
enum SearchService {
    DuckDuckGo,
    Searxng,
    MediaWiki,
}

struct SearchPlan {
    service: SearchService,
    url: Url,
    /// Whether the user wrote the address, which then need not be public.
    is_written: bool,
    max_results: u32,
    timeout: Span,
}

impl WebQuery {
    pub(crate) fn target(&self, spec: &Spec) -> Result<Url, ToolError> {
        Ok(self.plan(spec)?.url)
    }

    fn plan(&self, spec: &Spec) -> Result<SearchPlan, ToolError> {
        match self.source {
            SearchSource::Web => web_plan(spec, &self.query),
            SearchSource::Wikipedia => wikipedia_plan(spec, &self.query),
        }
    }

    pub(crate) async fn send(self, context: &Arc<ToolContext>) -> TextResult {
        let SearchPlan { service, url, is_written, max_results, timeout } =
            self.plan(&context.spec)?;
        let tool =
            if service == SearchService::MediaWiki { Tool::Wikipedia } else { Tool::WebSearch };
        let base = is_written.then(|| url.clone());
        let download = HttpExchange { base, ..HttpExchange::get(context, tool, url.clone()) };
        let text = with_limits(&url, Duration::from_millis(timeout.0), async {
            let json = answer(service, download.run().await?).await?;
            context
                .off_thread(move |context| list(context, service, &json, max_results as usize))
                .await
        });
        Ok(bounded(context, text.await?).await)
    }
}

fn endpoint(address: &str) -> Result<Url, ToolError> {
    let url = Url::parse(address).map_err(|error| format!("the service's address: {error}"))?;
    check_url(&url).map(|()| url)
}

fn web_plan(spec: &Spec, query: &str) -> Result<SearchPlan, ToolError> {
    let settings = spec.tools.web_search.as_ref().ok_or("web search is not enabled")?;
    let (base, region) = (settings.base_url.as_deref(), settings.region.as_deref());
    let (service, mut url) = match settings.provider {
        SearchProvider::Duckduckgo => {
            let mut url = endpoint(base.unwrap_or(DUCKDUCKGO))?;
            url.query_pairs_mut().append_pair("kl", region.unwrap_or("wt-wt"));
            (SearchService::DuckDuckGo, url)
        }
        SearchProvider::Searxng => {
            let mut url = endpoint(base.ok_or("SearXNG needs a `base_url`")?)?;
            let folder = url.path().trim_end_matches('/').trim_end_matches("/search").to_owned();
            url.set_path(&format!("{folder}/search"));
            let language = region.map(|region| ("language", language_tag(region)));
            url.query_pairs_mut().append_pair("format", "json").extend_pairs(language);
            (SearchService::Searxng, url)
        }
    };
    url.query_pairs_mut().append_pair("q", query);
    let (max_results, timeout) = (settings.max_results, settings.timeout);
    Ok(SearchPlan { service, url, is_written: base.is_some(), max_results, timeout })
}

/// DuckDuckGo's `cn-zh` is SearXNG's `zh-CN`.
fn language_tag(region: &str) -> String {
    match region.split_once('-') {
        Some(("wt", "wt")) => "all".into(),
        Some((country, language)) if !language.contains(char::is_uppercase) => {
            format!("{language}-{}", country.to_uppercase())
        }
        _ => region.into(),
    }
}

fn wikipedia_plan(spec: &Spec, query: &str) -> Result<SearchPlan, ToolError> {
    let settings = spec.tools.wikipedia.as_ref().ok_or("Wikipedia search is not enabled")?;
    let official = format!("https://{}.wikipedia.org/w/api.php", settings.language);
    let mut url = endpoint(settings.base_url.as_ref().unwrap_or(&official))?;
    url.query_pairs_mut().extend_pairs([
        ("action", "query"),
        ("format", "json"),
        ("formatversion", "2"),
        ("generator", "search"),
        ("gsrsearch", query),
        ("gsrlimit", &settings.top_k.to_string()),
        ("prop", "extracts|info"),
        ("exintro", "1"),
        ("explaintext", "1"),
        ("inprop", "url"),
    ]);
    let (is_written, max_results) = (settings.base_url.is_some(), settings.top_k);
    Ok(SearchPlan {
        service: SearchService::MediaWiki,
        url,
        is_written,
        max_results,
        timeout: settings.timeout,
    })
}

/// The service's answer as JSON text.
async fn answer(service: SearchService, document: HttpDocument) -> Result<Vec<u8>, ToolError> {
    let hint = match (service, document.status) {
        (SearchService::DuckDuckGo, StatusCode::OK) => {
            let results = convert(&RESULT_PAGE, &document.body).await;
            return Ok(results
                .map(String::into_bytes)
                .map_err(|why| format!("No search: {why}."))?);
        }
        (_, StatusCode::OK) => return Ok(document.body),
        (SearchService::DuckDuckGo, StatusCode::ACCEPTED) => {
            " It is limiting requests; try again later."
        }
        (SearchService::Searxng, StatusCode::FORBIDDEN) => {
            " Its `search.formats` must list `json`."
        }
        _ => "",
    };
    Err(format!("The search service answered HTTP {}.{hint}", document.status).into())
}

fn list(
    context: &ToolContext,
    service: SearchService,
    json: &[u8],
    max_results: usize,
) -> TextResult {
    let answer: Value = serde_json::from_slice(json)
        .map_err(|_| "The search service did not answer with JSON; check its `base_url`.")?;
    // Masked before the cut, which could otherwise split a secret.
    let text = |value: &Value| context.secrets.mask(value.as_str().unwrap_or_default().into());
    if let Some(error) = answer["error"].get("info") {
        return Err(format!("The search failed: {}", one_line(&text(error), 300)).into());
    }
    let (hits, link, summary) = match service {
        SearchService::MediaWiki => (&answer["query"]["pages"], "fullurl", "extract"),
        SearchService::DuckDuckGo | SearchService::Searxng => {
            (&answer["results"], "url", "content")
        }
    };
    let mut hits: Vec<_> = hits.as_array().into_iter().flatten().collect();
    // MediaWiki orders pages by id, and gives the rank as `index`.
    hits.sort_by_key(|hit| hit["index"].as_u64());
    let entries = hits.iter().take(max_results).zip(1..).map(|(hit, rank)| {
        let line = |key: &str, max_chars| one_line(&text(&hit[key]), max_chars);
        format!("{rank}. {}\n{}\n{}", line("title", 300), line(link, 2000), line(summary, 4000))
    });
    let entries: Vec<_> = entries.collect();
    let silent = answer["unresponsive_engines"].as_array().map_or(0, Vec::len);
    Ok(match (entries.is_empty(), silent) {
        (true, 0) => "[no results]".into(),
        (true, _) => format!("[no results; engines that did not answer: {silent}]"),
        (false, _) => entries.join("\n\n"),
    })
}

/// Turns DuckDuckGo's page into JSON of SearXNG's shape, without the advertisements.
fn read_result_page(html: &[u8]) -> Result<String, StepFailure> {
    let tree = HtmlToMarkdown::new().html_to_tree(&String::from_utf8_lossy(html));
    let tree = tree.map_err(|error| error.to_string())?;
    let is_result = |node: &Node| has_class(node, "result") && !has_class(node, "result--ad");
    let results = descendants(tree.root()).filter(is_result).filter_map(|result| {
        let link = result.find(|it| it.tag_name() == Some("a") && has_class(it, "result__a"))?;
        let url = Url::parse(DUCKDUCKGO).ok()?.join(&link.attr("href")?).ok()?;
        // Most links go through a redirect that holds the real address.
        let real = url.query_pairs().find(|(key, _)| key == "uddg").map(|(_, it)| it.into_owned());
        let snippets = descendants(result).filter(|it| has_class(it, "result__snippet"));
        let content: String = snippets.map(text_of).collect();
        Some(json!({"title": text_of(link), "url": real.unwrap_or(url.into()), "content": content}))
    });
    let results: Vec<_> = results.collect();
    let explains_none = |node: &Node| {
        ["no-results", "result--no-result", "result--ad"].iter().any(|it| has_class(node, it))
    };
    if results.is_empty() && tree.root().find(explains_none).is_none() {
        return Err("the service sent no list of results, and may be limiting requests".into());
    }
    Ok(json!({"results": results}).to_string())
}

/// In the order of the page.
fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut unseen = Vec::from_iter(node.first_child());
    std::iter::from_fn(move || {
        let node = unseen.pop()?;
        unseen.extend(node.next_sibling().into_iter().chain(node.first_child()));
        Some(node)
    })
}

fn has_class(node: &Node<'_>, class: &str) -> bool {
    node.attr("class").is_some_and(|all| all.split_ascii_whitespace().any(|it| it == class))
}

fn text_of(node: Node<'_>) -> String {
    descendants(node).filter_map(|it| it.text().map(|text| text.to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_addresses_are_the_official_ones() {
        let mut spec = Spec::default();
        spec.tools.web_search = Some(Default::default());
        spec.tools.wikipedia = Some(Default::default());
        let (web, wiki) = (web_plan(&spec, "a b").unwrap(), wikipedia_plan(&spec, "a").unwrap());
        assert_eq!(web.url.as_str(), "https://html.duckduckgo.com/html/?kl=wt-wt&q=a+b");
        assert!(wiki.url.as_str().starts_with("https://zh.wikipedia.org/w/api.php?action=query&"));
        assert!(!web.is_written && !wiki.is_written);
    }
}
