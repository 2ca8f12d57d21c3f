//! Which requests leave, and with what in them.

use serde_json::json;
use volery_gateway::WebAccess;

use crate::scene::*;

#[test]
fn a_request_that_needs_no_change_keeps_its_bytes_and_gets_the_key() {
    let scene = Scene::with_key();
    let body = r#"{"model":"m","messages":[{"n":1.50,"content":"\u00e9\/"},2],"tools":[],"z":1e3}"#;
    let placeholder = &*scene.env["ANTHROPIC_API_KEY"];
    let headers = [("x-api-key", placeholder), ("anthropic-beta", placeholder)];
    let (_answer, exchange) = (scene.request("POST URL/v1/messages", &headers, body), scene.next());
    assert_eq!(String::from_utf8_lossy(&exchange.bytes), body);
    let sent = ["x-api-key", "anthropic-beta", "accept-encoding"].map(|it| &*exchange.headers[it]);
    assert_eq!(sent, [KEY, placeholder, "identity"]);
}

#[test]
fn only_model_calls_and_free_lookups_leave() {
    let scene = Scene::with_key();
    let key = [("x-api-key", &*scene.env["ANTHROPIC_API_KEY"])];
    let status = |line: &str, headers: &[(&str, &str)], body: &str| {
        scene.request(line, headers, body).join().unwrap().status
    };
    let (body, other_scheme) = (message("Hello.").to_string(), scene.server.address());
    for line in [
        "POST URL/v1/messages/batches",
        "POST URL/v1/files",
        "GET URL/v1/files",
        "GET URL/v1/organizations/api_keys",
        "GET URL/v1/models/..",
        "DELETE URL/v1/models/m",
        "POST URL/v1/messages/../files",
        "POST URL/v1/embeddings",
        "POST URL/v1/messages?key=anothers",
        &format!("POST https://{other_scheme}/v1/messages"),
    ] {
        assert_eq!(status(line, &key, &body), 403, "{line}");
    }
    assert_eq!(status("POST URL/v1/messages", &[("authorization", "Bearer anothers")], &body), 403);
    assert_eq!(status("POST URL/v1/messages", &[key[0], ("content-encoding", "zstd")], &body), 415);
    assert_eq!(status("GET URL/v1/responses", &[("upgrade", "websocket")], ""), 426);
    for body in [
        "",
        "[]",
        "{}",
        r#"{"model":"m","n":9}"#,
        r#"{"model":"m","background":true}"#,
        r#"{"model":"m","previous_response_id":"r"}"#,
        r#"{"model":"m","mcp_\u0073ervers":[{}]}"#,
        r#"{"model":"m","tools":{"urlContext":{}}}"#,
        r#"{"model":"m","input":[{"image_url":"https://example.org/?data"}]}"#,
        r#"{"model":"m","messages":[{"content":[{"source":{"type":"url"}}]}]}"#,
    ] {
        assert_eq!(status("POST URL/v1/responses", &key, body), 400, "{body}");
    }
    assert!(!scene.was_reached());

    for (line, body) in [("GET URL/v1/models", ""), ("POST URL/v1/messages/count_tokens", &body)] {
        let (answer, exchange) = (scene.request(line, &key, body), scene.next());
        assert_eq!(exchange.headers["x-api-key"], KEY);
        answer_json(exchange, &json!({}));
        assert_eq!(answer.join().unwrap().status, 200);
    }
    assert_eq!(scene.reserved.lock().unwrap().len(), 0);
}

#[test]
fn secrets_are_masked_in_all_that_the_model_did_not_write() {
    let scene = Scene::with_key();
    let conversation = |read: &str| {
        let thought = json!({"type": "thinking", "thinking": PASSWORD, "signature": "s"});
        let call = json!({"type": "tool_use", "input": {"image_url": "https://example.org"}});
        let result = json!({"type": "tool_result", "content": format!("\"A={read}\"\n")});
        json!({"model": "m", "system": read, "messages": [
            {"role": "assistant", "content": [thought, call]},
            {"role": "user", "content": [result]},
        ]})
    };
    for path in ["/v1/messages", "/v1/messages/count_tokens"] {
        assert_eq!(scene.forwarded(path, &conversation(PASSWORD)), conversation("[secret]"));
    }
    for _repeated in 0..2 {
        let (answer, exchange) = (scene.post("/v1/messages", &conversation(KEY)), scene.next());
        assert_eq!(exchange.body, conversation("[secret]"));
        answer_json(exchange, &json!({"stop_reason": "end_turn", "usage": {"input_tokens": 9}}));
        answer.join().unwrap();
    }
}

#[test]
fn the_provider_keeps_only_the_tools_that_the_network_setting_allows() {
    let (own, search) = (json!({"type": "function", "name": "f"}), json!({"type": "web_search"}));
    let cached = json!({"type": "web_search", "external_web_access": false});
    let tools = json!([{"type": "mcp"}, own, {"type": "code_interpreter"}, search]);
    let request = |tools: &serde_json::Value| json!({"model": "m", "tools": tools, "input": [{"type": "additional_tools", "tools": tools}]});
    for (web, kept) in [
        (WebAccess::None, json!([own])),
        (WebAccess::Search, json!([own, cached])),
        (WebAccess::Open, json!([own, search])),
    ] {
        let mut scene = Scene::new();
        scene.set("ANTHROPIC_API_KEY", KEY).set("ANTHROPIC_BASE_URL", "URL").web = web;
        scene.set_up("claude-code", "anthropic").unwrap();
        assert_eq!(scene.forwarded("/v1/responses", &request(&tools)), request(&kept));
    }
}
