//! The settings of the HTTP, search and knowledge base tools, and MCP servers.

use std::path::Component;

use volery_spec::{HttpTool, KnowledgeBase, McpServer, McpTransport, SearchProvider, Span};

use super::Checker;
use crate::names::{is_variable_name, valid_name};
use crate::redact::is_credential_name;
use crate::report::quote;
use crate::settings::Cursor;

impl Checker<'_> {
    pub(super) fn services(&mut self) {
        let (tools, at) = (&self.spec.tools, self.top.get("tools"));
        if let Some(http) = &tools.http {
            self.service(http.base_url.as_deref(), http.timeout, at.get("http"));
            self.http(http, at.get("http"));
        }
        if let Some(search) = &tools.web_search {
            let at = at.get("web_search");
            self.service(search.base_url.as_deref(), search.timeout, at);
            if search.provider == SearchProvider::Searxng && at.get("base_url").is_missing() {
                self.report
                    .error(at.get("provider"), "`searxng` needs a `base_url`")
                    .help("add the address of your SearXNG server");
            }
        }
        if let Some(wikipedia) = &tools.wikipedia {
            let at = at.get("wikipedia");
            self.service(wikipedia.base_url.as_deref(), wikipedia.timeout, at);
            // The language becomes part of a host name.
            let language = &wikipedia.language;
            if language.is_empty() || !language.chars().all(|c| c.is_ascii_alphabetic() || c == '-')
            {
                let at = at.get("language");
                let message = format!("invalid language {}", at.show(language));
                self.report
                    .error(at, message)
                    .help("write a Wikipedia's code, such as `en` or `zh`");
            }
        }
        if let Some(kb) = &tools.kb {
            self.knowledge_base(kb, at.get("kb"));
        }
        for (name, server) in &self.spec.mcp_servers {
            self.mcp_server(name, server, self.top.get("mcp_servers").get(name));
        }
        if let Some(folder) = self.spec.project_root.as_ref().filter(|folder| !folder.is_dir()) {
            let at = self.top.get("project_root");
            let (subject, name) = match at.is_written() {
                true => (at.into(), "project_root"),
                false => (crate::report::ProblemSubject::Project, "PROJECT_ROOT"),
            };
            self.report.error(subject, format!("`{name}` is not a folder: {}", folder.display()));
        }
    }

    fn service(&mut self, base_url: Option<&str>, timeout: Span, at: Cursor) {
        if let Some(url) = base_url {
            self.url(url, at, "base_url");
        }
        self.timeout(timeout, at, "timeout");
    }

    fn timeout(&mut self, timeout: Span, section: Cursor, key: &str) {
        if timeout == Span(0) {
            let message = format!("with a `{key}` of 0, every call would fail");
            self.report
                .error(section.get(key), message)
                .help("remove it, or write one such as `30s`");
        }
    }

    fn http(&mut self, http: &HttpTool, at: Cursor) {
        self.headers(&http.headers, at.get("headers"));
        for (host, at) in at.get("header_hosts").zip(&http.header_hosts) {
            let name = host.strip_prefix("*.").unwrap_or(host);
            if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "/@*".contains(c)) {
                self.report
                    .error(at, format!("invalid host {}", at.show(host)))
                    .help("write `host`, `host:port` or `*.domain`, with no scheme or path");
            }
        }
        let is_harmless = |name: &String| {
            name.eq_ignore_ascii_case("user-agent") || name.to_lowercase().starts_with("accept")
        };
        let has_no_host = at.get("base_url").is_missing() && http.header_hosts.is_empty();
        if has_no_host && !http.headers.keys().all(is_harmless) {
            let message =
                "no host is named for these headers, so only `User-Agent` and `Accept*` are sent";
            self.report
                .notice(at.get("headers").key(), message)
                .help("name their hosts in `base_url` or `header_hosts`");
        }
    }

    fn knowledge_base(&mut self, kb: &KnowledgeBase, at: Cursor) {
        let is_inward = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if kb
            .corpus_dir
            .as_ref()
            .is_some_and(|it| it.starts_with("~") || !it.components().all(is_inward))
        {
            self.report
                .error(at.get("corpus_dir"), "`corpus_dir` must lie inside the project")
                .help("write a path from the project's root, without `..`, such as `docs`");
        }
        if let Err(reason) = valid_name(&kb.index) {
            let at = at.get("index");
            self.report
                .error(at, format!("invalid index name {}", at.show(&kb.index)))
                .help(reason);
        }
        if let Some(model) = kb.model.as_ref().filter(|_| kb.corpus_dir.is_some()) {
            self.embedding_model(model, at.get("model"));
        }
    }

    pub(super) fn mcp_server(&mut self, name: &str, server: &McpServer, at: Cursor) {
        let dotted =
            name.contains('.').then(|| "a dot separates a server's name from a tool's name".into());
        if let Some(reason) = dotted.or(valid_name(name).err()) {
            self.report
                .error(at.key(), format!("invalid server name {}", quote(name)))
                .help(reason);
        }
        self.timeout(server.timeout, at, "timeout");
        self.timeout(server.call_timeout, at, "call_timeout");
        self.headers(&server.headers, at.get("headers"));
        if let Some(url) = &server.url {
            self.url(url, at, "url");
        }
        for variable in server.env.keys().filter(|variable| !is_variable_name(variable)) {
            let message = format!("invalid variable name {}", quote(variable));
            self.report.error(at.get("env").get(variable).key(), message);
        }
        for (key, list) in [("tools", &server.tools), ("allows", &server.allows)] {
            for (pattern, at) in at.get(key).zip(list) {
                if pattern.strip_suffix('*').unwrap_or(pattern).contains('*') {
                    self.report
                        .error(at, format!("invalid tool pattern {}", at.show(pattern)))
                        .help("write a tool's name, or a start of names followed by `*`");
                }
            }
        }
        // Placeholders here are filled in at loading, so their values would be stored in the
        // journal.
        for at in at.get("args").zip(&server.args).map(|(_, at)| at).chain([at.get("url")]) {
            if let Some(variable) = at.variables().iter().find(|name| is_credential_name(name)) {
                self.report
                    .error(
                        at,
                        format!("`{variable}` looks like a secret, and would be stored here"),
                    )
                    .help("pass it in `env` or `headers`, which keep only its name");
            }
        }
        if server.sandbox && server.command.is_none() && server.url.is_some() {
            self.report
                .error(at.get("sandbox").key(), "a server at a `url` cannot run in the sandbox")
                .help("remove `sandbox`, or start the server with `command`");
        }
        if let Some(variable) = &server.oauth.client_secret_env {
            let at = at.get("oauth").get("client_secret_env");
            if !is_variable_name(variable) {
                self.report.error(at, "this must be the name of a variable, not the secret");
            } else if server.oauth.client_id.is_none() {
                self.report.error(at.key(), "a client's secret needs its `client_id`");
            }
        }
        self.mcp_transport(server, at);
    }

    fn mcp_transport(&mut self, server: &McpServer, at: Cursor) {
        let (transport, own, unused) = match (&server.command, &server.url) {
            (Some(_), None) => {
                let oauth = ("oauth", usize::from(!server.oauth.is_default()));
                (McpTransport::Stdio, "command", vec![("headers", server.headers.len()), oauth])
            }
            (None, Some(_)) => (
                McpTransport::Http,
                "url",
                vec![("args", server.args.len()), ("env", server.env.len())],
            ),
            (None, None) if at.get("command").is_doubtful() || at.get("url").is_doubtful() => {
                return;
            }
            (None, None) => {
                return self
                    .report
                    .error(at.key(), "an MCP server needs `command` or `url`")
                    .help("`command` starts a server, and `url` reaches one that is running");
            }
            (Some(_), Some(_)) => {
                let message = "an MCP server has `command` or `url`, not both";
                return self.report.error(at.get("url").key(), message).help("remove one");
            }
        };
        if server.transport.is_some_and(|written| written != transport) {
            self.report
                .error(at.get("transport"), format!("this `transport` does not go with `{own}`"))
                .help("`stdio` needs `command`, and `http` needs `url`");
        }
        for (key, _) in unused.into_iter().filter(|(_, entries)| *entries > 0) {
            self.report
                .notice(at.get(key).key(), format!("`{key}` has no effect together with `{own}`"));
        }
    }
}
