//! The HTTP and search tools, against servers that each test starts on loopback.

use serde_json::{Value, json};
use volery_spec::Tool::*;

use crate::overflow::saved_path;
use crate::scratch::{SECRET, Scratch};
use crate::server::{Server, respond};

crate::tests! {
    requests_start_at_the_base_url_and_carry_their_body,
    headers_go_only_to_their_hosts_also_across_redirects,
    host_rules_judge_each_redirect,
    duckduckgo_results_are_read_from_its_page,
    searxng_results_are_read_from_its_json,
    wikipedia_articles_come_in_rank_order,
}

fn with_http(settings: Value, permissions: Value) -> Scratch {
    let spec = json!({"tools": {"http": settings}, "permissions": permissions});
    let mut scratch = Scratch::new().configured(spec);
    scratch.context.http_headers =
        vec![("X-Key".into(), SECRET.into()), ("Accept-Language".into(), "cy".into())];
    scratch
}

/// Redirects with the status that the path names.
fn redirecting_to(other: &Server) -> Server {
    let location = format!("Location: {}", other.url("/"));
    Server::start(move |path, stream| {
        respond(stream, &format!("{} Moved", path.trim_matches('/')), &location, b"")
    })
}

fn requests_start_at_the_base_url_and_carry_their_body() {
    let server = Server::serving("text/plain", format!("{SECRET}{}", "a".repeat(30_000)));
    let scratch = with_http(json!({"base_url": server.url("/v1")}), json!({}));
    let shown = scratch.ok(Post, json!({"url": "/users?a=1", "body": {"name": "Ada"}}));
    assert!(shown.starts_with("HTTP 200 OK") && shown.contains("\n\n[secret]a"));
    assert!(saved_path(&shown).metadata().unwrap().len() > 30_000);
    let request = server.last_request();
    assert!(request.starts_with("POST /v1/users?a=1 ") && request.ends_with(r#"{"name":"Ada"}"#));
    assert!(request.contains("content-type: application/json") && request.contains(SECRET));
    scratch.ok(Put, json!({"url": "a", "body": "a,b", "contentType": "text/csv"}));
    assert!(
        server.last_request().starts_with("PUT /v1/a ")
            && server.last_request().contains("text/csv")
    );
    scratch.ok(Delete, json!({"url": server.url("/a")}));
    assert!(server.last_request().starts_with("DELETE /a "));

    let other = Server::serving("text/plain", "");
    scratch.fails(Get, json!({"url": other.url("/")}), "not a public address");
    scratch.fails(Get, json!({"url": "file:///a"}), "only http and https");
    assert!(other.requests().is_empty());
}

fn headers_go_only_to_their_hosts_also_across_redirects() {
    let other = Server::serving("text/plain", "");
    let first = redirecting_to(&other);
    for (settings, keyed, accepts) in [
        (json!({"base_url": first.url("")}), [true, false], [true, false]),
        (json!({"header_hosts": [other.host()]}), [false, true], [false, true]),
        (json!({}), [false, false], [true, true]),
    ] {
        let mut scratch = with_http(settings.clone(), json!({}));
        scratch.context.allow_hosts = vec![first.host(), other.host()];
        scratch.ok(Get, json!({"url": first.url("/302")}));
        let got = |text| [&first, &other].map(|server| server.last_request().contains(text));
        assert_eq!((got(SECRET), got("accept-language: cy")), (keyed, accepts), "{settings}");
    }
}

fn host_rules_judge_each_redirect() {
    let other = Server::serving("text/plain", "");
    let first = redirecting_to(&other);
    let scratch = |permissions| {
        let mut scratch = with_http(json!({}), permissions);
        scratch.context.allow_hosts = vec![first.host(), other.host()];
        scratch
    };
    let url = json!({"url": first.url("/302")});
    scratch(json!({"deny": [{"host": other.host()}]})).fails(WebFetch, url.clone(), "denied");
    scratch(json!({"ask": [{"host": other.host()}]})).fails(Get, url, "needs approval");
    let scratch = scratch(json!({"allow": [{"host": first.host()}]}));
    scratch.fails(Post, json!({"url": first.url("/307"), "body": "note"}), "needs approval");
    assert!(other.requests().is_empty());
    scratch.ok(Post, json!({"url": first.url("/303"), "body": "note"}));
    assert!(other.last_request().starts_with("GET") && !other.last_request().contains("note"));
}

fn searching(key: &str, mut settings: Value, server: &Server) -> Scratch {
    settings["base_url"] = server.url("/at/").into();
    Scratch::new().configured(json!({"tools": {key: settings}}))
}

fn duckduckgo_results_are_read_from_its_page() {
    let result = |class: &str, link: &str, title: &str| {
        format!(
            "<div class='result {class}'><h2><a class=result__a href='{link}'>{title}</a></h2>\
             <a class=result__snippet>All <b>about</b>\n it</a></div>"
        )
    };
    let page = result("result--ad", "https://ad.test/", "Buy")
        + &result(
            "",
            "//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.test%2F%3Fb%3D1&amp;rut=0",
            "A &amp; B",
        )
        + &result("", "https://c.test/", "C")
        + &result("", "https://d.test/", "D");
    let server = Server::serving("text/html", page);
    let scratch = searching("web_search", json!({"max_results": 2, "region": "cn-zh"}), &server);
    assert_eq!(
        scratch.ok(WebSearch, json!({"query": "a&b"})),
        "1. A & B\nhttps://a.test/?b=1\nAll about it\n\n2. C\nhttps://c.test/\nAll about it"
    );
    assert_eq!(server.requests(), ["/at/?kl=cn-zh&q=a%26b"]);

    let query = json!({"query": "a"});
    let scratch = |page| searching("web_search", json!({}), &Server::serving("text/html", page));
    assert_eq!(
        scratch("<div class=no-results></div>").ok(WebSearch, query.clone()),
        "[no results]"
    );
    scratch("<form id=challenge-form></form>").fails(WebSearch, query, "limiting requests");
}

fn searxng_results_are_read_from_its_json() {
    let answer = json!({"results": [{"title": "A", "url": "https://a.test/", "content": "Text"}]});
    let server = Server::serving("application/json", answer.to_string());
    let (settings, query) =
        (json!({"provider": "searxng", "region": "cn-zh"}), json!({"query": "a"}));
    let scratch = searching("web_search", settings.clone(), &server);
    assert_eq!(scratch.ok(WebSearch, query.clone()), "1. A\nhttps://a.test/\nText");
    assert_eq!(server.requests(), ["/at/search?format=json&language=zh-CN&q=a"]);
    let closed = Server::start(|_, stream| respond(stream, "403 Forbidden", "A: b", b""));
    searching("web_search", settings, &closed).fails(WebSearch, query, "must list `json`");
}

fn wikipedia_articles_come_in_rank_order() {
    let page =
        |index, title| json!({"index": index, "title": title, "fullurl": "u", "extract": "e"});
    let query = json!({"query": "鹭"});
    let server = |answer: Value| Server::serving("application/json", answer.to_string());
    let found = server(json!({"query": {"pages": [page(2, "B"), page(1, "A")]}}));
    let scratch = |server| searching("wikipedia", json!({"top_k": 2}), server);
    assert_eq!(scratch(&found).ok(Wikipedia, query.clone()), "1. A\nu\ne\n\n2. B\nu\ne");
    assert!(found.requests()[0].contains("gsrsearch=%E9%B9%AD&gsrlimit=2"));
    let (none, broken) =
        (server(json!({"batchcomplete": true})), server(json!({"error": {"info": "Busy"}})));
    assert_eq!(scratch(&none).ok(Wikipedia, query.clone()), "[no results]");
    scratch(&broken).fails(Wikipedia, query, "Busy");
}
