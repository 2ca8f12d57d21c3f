//! `web.fetch`, against servers that each test starts on loopback.

use std::io::{Read, Write};

use serde_json::json;
use volery_spec::Tool::WebFetch;

use crate::account::{Account, User};
use crate::documents::pdf_of;
use crate::scratch::{SECRET, Scratch};
use crate::server::{Server, respond};

crate::tests! {
    html_becomes_readable_text,
    a_pdf_becomes_text,
    the_declared_charset_is_decoded,
    any_status_is_a_result_and_binary_data_is_not,
    pitfall_24_pages_join_up_to_the_whole_text,
    loopback_is_refused_in_every_spelling_unless_listed,
    each_redirect_is_judged,
    a_proxy_is_used_and_the_check_still_holds,
    endless_and_silent_servers_are_cut_off,
    hostile_documents_fail_only_their_own_call,
}

fn office_for(server: &Server) -> Scratch {
    let mut scratch = Scratch::new();
    scratch.context.allow_hosts.push(server.host());
    scratch
}

/// The text below the status line.
fn fetch(content_type: &'static str, body: impl Into<Vec<u8>>, format: &str) -> String {
    let server = Server::serving(content_type, body);
    let text = office_for(&server).ok(WebFetch, json!({"url": server.url("/"), "format": format}));
    text.split_once("\n\n").unwrap().1.into()
}

fn html_becomes_readable_text() {
    let html = "<!doctype html><style>p {}</style><script>alert(1)</script>\
        <h1>Caf&eacute;</h1><p>See <a href=/next>this\n page</a>.<img src='data:,x'></p>";
    assert_eq!(fetch("text/html", html, "text"), "# Café\n\nSee [this page](/next).");
    assert_eq!(fetch("text/html", html, "raw"), html);
    assert_eq!(fetch("application/json", r#"{"a": "<b>"}"#, "text"), r#"{"a": "<b>"}"#);
}

fn pdf(content: &str, page_extra: &str) -> String {
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>".into(),
        format!("<< /Type /Page /MediaBox [0 0 600 800] /Contents 4 0 R {page_extra} >>"),
        format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".into(),
    ];
    pdf_of(&objects)
}

fn a_pdf_becomes_text() {
    let content = "BT /F 12 Tf 70 700 Td (First line) Tj 0 -14 Td (Second line) Tj ET";
    let file = pdf(content, "/Parent 2 0 R /Resources << /Font << /F 5 0 R >> >>");
    assert_eq!(fetch("application/octet-stream", file, "text"), "First line\nSecond line");
}

fn the_declared_charset_is_decoded() {
    assert_eq!(fetch("text/html; charset=Shift_JIS", b"<p>\x8A\xBF\x8E\x9A", "text"), "漢字");
    assert_eq!(fetch("text/plain; charset=\"ISO-8859-1\"", b"caf\xE9", "text"), "café");
    for head in [
        "<meta charset=gbk>",
        "<!-- <meta charset=koi8-r> --><META HTTP-EQUIV='Content-Type' CONTENT='text/html; charset=gb2312'>",
        "<?xml version=\"1.0\" encoding=\"GBK\"?>",
    ] {
        assert_eq!(fetch("text/html", [head.as_bytes(), b"<p>\xC3\xA9"].concat(), "text"), "茅");
    }
    assert_eq!(fetch("text/html; charset=utf-8", "<meta charset=gbk>é", "text"), "é");
    assert_eq!(fetch("text/html", "<meta charset=utf-16>é", "text"), "é");
    assert_eq!(fetch("text/plain", b"Le caf\xE9", "text"), "Le café");
    let mislabelled = fetch("text/plain; charset=utf-8", b"caf\xE9", "text");
    assert!(mislabelled.starts_with("caf\u{FFFD}\n[not valid UTF-8"), "{mislabelled}");
}

fn any_status_is_a_result_and_binary_data_is_not() {
    let server = Server::start(|_, it| respond(it, "404 X", "Content-Type: text/plain", b"gone"));
    let url = server.url("/page");
    let text = office_for(&server).ok(WebFetch, json!({"url": url}));
    assert_eq!(text, format!("HTTP 404 Not Found from {url} (text/plain)\n\ngone"));
    let server = Server::serving("image/png", b"\x89PNG\0\0");
    office_for(&server).fails(WebFetch, json!({"url": server.url("/")}), "6 bytes of binary data");
}

fn pitfall_24_pages_join_up_to_the_whole_text() {
    let server = Server::serving("text/plain", format!("a漢🦀é{SECRET}🦀"));
    let scratch = office_for(&server);
    for max_bytes in [1, 5, 12] {
        let (mut whole, mut offset) = (String::new(), Some(0));
        while let Some(at) = offset {
            let arguments = json!({"url": server.url("/"), "offset": at, "maxBytes": max_bytes});
            let text = scratch.ok(WebFetch, arguments);
            let mut lines = text.lines().skip(2);
            whole += lines.next().unwrap();
            if at == 0 {
                let saved = std::fs::read_to_string(crate::overflow::saved_path(&text));
                assert_eq!(saved.unwrap(), "a漢🦀é[secret]🦀");
            }
            let last_word = |note: &str| note.rsplit([' ', ']']).nth(1).unwrap().parse::<u32>();
            offset = lines.last().map(|note| last_word(note).unwrap());
        }
        assert_eq!(whole, "a漢🦀é[secret]🦀");
    }
    scratch.fails(WebFetch, json!({"url": server.url("/"), "offset": 22}), "past the end");
}

fn loopback_is_refused_in_every_spelling_unless_listed() {
    let server = Server::serving("text/plain", "inside");
    let mut scratch = Scratch::new();
    let url = |host: &str| json!({"url": format!("http://{host}:{}/", server.port)});
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        scratch.fails(WebFetch, url(host), "tools.allow_hosts");
    }
    assert_eq!(server.requests().len(), 0);
    scratch.context.allow_hosts.push("localhost".into());
    assert!(scratch.ok(WebFetch, url("localhost")).ends_with("inside"));
    scratch.fails(WebFetch, url("127.0.0.1"), "not a public address");
}

fn each_redirect_is_judged() {
    let inner = Server::serving("text/plain", "inside");
    let port = inner.port;
    let outer = Server::start(move |target, stream| {
        let location = match target {
            "/address" => format!("http://127.0.0.1:{port}/"),
            "/name" => format!("http://localhost:{port}/"),
            "/relative" => "address".into(),
            "/file" => "file:///none".into(),
            _ => "/loop".into(),
        };
        respond(stream, "302 Found", &format!("Location: {location}"), b"");
    });
    let mut scratch = office_for(&outer);
    for (path, expected) in [
        ("/address", "not a public address"),
        ("/name", "not a public address"),
        ("/file", "only http and https"),
        ("/loop", "more than 10 redirects"),
    ] {
        scratch.fails(WebFetch, json!({"url": outer.url(path)}), expected);
    }
    assert_eq!(inner.requests().len(), 0);
    scratch.context.allow_hosts.push(inner.host());
    let text = scratch.ok(WebFetch, json!({"url": outer.url("/relative")}));
    assert!(text.contains(&inner.url("/")) && text.ends_with("inside"), "{text}");
}

fn a_proxy_is_used_and_the_check_still_holds() {
    let (proxy, inner) =
        (Server::serving("text/plain", "proxied"), Server::serving("text/plain", ""));
    let mut account = Account::new(office_for(&inner), User::Other).unwrap();
    account.env.push(("HTTP_PROXY", proxy.url("")));
    let fetch = |url: String| account.call("none", WebFetch, json!({"url": url}));
    let public = format!("http://{}/far", volery_testkit::PUBLIC_SITES[0]);
    assert!(fetch(public.clone()).ends_with("proxied"));
    // The proxy's own loopback is not this machine's.
    assert!(!fetch(inner.url("/listed")).ends_with("proxied"));
    assert!(fetch(format!("http://localhost:{}/", inner.port)).contains("not a public address"));
    assert!(fetch(proxy.url("/")).contains("not a public address"));
    assert_eq!((proxy.requests(), inner.requests()), (vec![public], vec!["/listed".into()]));
}

fn endless_and_silent_servers_are_cut_off() {
    let server = Server::start(|target, stream| {
        respond(stream, "200 OK", "Content-Type: text/plain", b"");
        while target == "/endless" && stream.write_all(&[b'x'; 1 << 16]).is_ok() {}
        let _ = stream.read(&mut [0]);
    });
    let scratch = office_for(&server);
    let end = json!({"url": server.url("/endless"), "offset": (20 << 20) - 100});
    assert!(scratch.ok(WebFetch, end).ends_with("xxx\n[the download was cut at 20 MiB]"));
    let silent = json!({"url": server.url("/silent"), "timeoutMs": 200});
    scratch.fails(WebFetch, silent, "timed out after 200 ms");
}

fn hostile_documents_fail_only_their_own_call() {
    for (content_type, body, timeout, expected) in [
        ("application/pdf", "%PDF-1.4 and no more".into(), 30_000, "The PDF cannot be read"),
        // A font that the page lacks, and a page that is its own parent.
        ("application/pdf", pdf("BT /F 1 Tf (a) Tj ET", ""), 30_000, "malformed"),
        ("application/pdf", pdf("", "/Parent 3 0 R"), 30_000, "The PDF cannot be read"),
        ("text/html", "<div><b>".repeat(1_000_000), 500, "timed out"),
    ] {
        let server = Server::serving(content_type, body);
        let arguments = json!({"url": server.url("/"), "timeoutMs": timeout});
        office_for(&server).fails(WebFetch, arguments, expected);
    }
}
