//! Authentication. Every request passes through here, except `/health` and those with an agent's
//! token.
//!
//! A browser sends a cookie to every port of a host, and so to any server that an agent has started
//! there. The cookie therefore allows only reading. A change needs the token itself, which the
//! pages keep in their own origin's storage.

use std::io::{self, Write};
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use cookie::{Cookie, SameSite};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use volery_fs::make_private;
use volery_project::{Home, is_same_token, random_hex};
use volery_spec::text::hex;

use crate::connections::Authenticated;
use crate::{Code, Problem};

/// The file is kept among the projects' folders, which no agent's tool can read.
const TOKEN_FILE: &str = ".serve-token";
const COOKIE_DAYS: i64 = 365;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// The server's token, the cookie derived from it, and the host names that it accepts.
pub struct Auth {
    token: String,
    cookie: Cookie<'static>,
    /// The host names that are accepted, besides `localhost` and IP addresses.
    names: Vec<String>,
}

#[derive(Deserialize)]
struct SignIn {
    token: String,
}

impl Auth {
    /// The token is created once for each state folder, so that a browser stays signed in across
    /// restarts.
    pub fn open(home: &Home, names: Vec<String>) -> io::Result<Self> {
        let folder = home.projects_folder();
        let path = folder.join(TOKEN_FILE);
        if !path.exists() {
            make_private(&folder)?;
            let draft = volery_sandbox::DraftFile::new_in(&folder, 0o600)?;
            writeln!(draft.file(), "{}", random_hex::<32>()?)?;
            draft.file().sync_data()?;
            // Another server may have created the file first. Its token is then the one that is
            // read below.
            let _ = draft.keep_as(&path);
        }
        let token = std::fs::read_to_string(&path)?.trim().to_owned();
        if token.len() < 32 || !token.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let why =
                "must hold a token of 32 or more letters and digits. Delete it to get a new token";
            return Err(io::Error::other(format!("{} {why}", path.display())));
        }
        let digest = Sha256::digest(format!("cookie:{token}"));
        let (name, value) = digest.split_at(4);
        let cookie = Cookie::build((format!("volery-{}", hex(name)), hex(value)))
            .path("/")
            .http_only(true)
            .same_site(SameSite::Lax)
            .max_age(cookie::time::Duration::days(COOKIE_DAYS));
        Ok(Self { token, cookie: cookie.build(), names })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Rejects DNS rebinding and cross-origin requests. Any IP address is accepted as the host,
    /// since another site can rebind only a name.
    fn check_site(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let authority = text(headers, header::HOST).unwrap_or_default();
        let is_ours = authority.parse::<Authority>().is_ok_and(|authority| {
            let host = authority.host();
            let mut names = self.names.iter().map(String::as_str).chain(["localhost"]);
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || names.any(|name| name.eq_ignore_ascii_case(host))
        });
        if !is_ours {
            let problem = Problem::new(
                Code::PermissionDenied,
                "the server does not accept the name in the Host header",
            );
            return Err(
                problem.remedy("Use the server's address, or start it with --allow-host NAME.")
            );
        }
        let origin = headers.get(header::ORIGIN).map(|it| it.to_str().ok()?.split_once("://"));
        if origin.is_some_and(|origin| origin.is_none_or(|(_, site)| site != authority)) {
            let problem =
                Problem::new(Code::PermissionDenied, "the request comes from another site");
            return Err(
                problem.remedy("Send it from Volery's own pages, or without an Origin header.")
            );
        }
        Ok(())
    }

    /// Returns whether the request signs a browser in.
    fn check_token(&self, request: &Request) -> Result<bool, Problem> {
        let (headers, only_reads) = (request.headers(), request.method().is_safe());
        let refused = |why| Err(Problem::new(Code::Unauthorized, why));
        if let Some(token) = bearer(headers) {
            let is_right = is_same_token(token, &self.token);
            return if is_right { Ok(false) } else { refused("the token is wrong") };
        }
        if only_reads && let Ok(Query(SignIn { token })) = Query::try_from_uri(request.uri()) {
            let is_right = is_same_token(&token, &self.token);
            return if is_right { Ok(true) } else { refused("the link's token is wrong") };
        }
        let lines = headers.get_all(header::COOKIE).iter();
        let mut cookies = lines
            .flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())))
            .flatten();
        let is_ours = |it: Cookie| {
            it.name() == self.cookie.name() && is_same_token(it.value(), self.cookie.value())
        };
        if only_reads && cookies.any(is_ours) {
            Ok(false)
        } else {
            refused("you are not signed in")
        }
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(crate) async fn admit(State(auth): State<Arc<Auth>>, request: Request, next: Next) -> Response {
    let checked = auth.check_site(request.headers()).and_then(|()| auth.check_token(&request));
    let mut response = match &checked {
        Ok(_) => {
            request.extensions().get().into_iter().for_each(Authenticated::set);
            next.run(request).await
        }
        Err(problem) if request.uri().path().starts_with("/api/") => {
            problem.clone().into_response()
        }
        Err(Problem { code, message, remedy }) => {
            (code.status(), format!("Volery: {message}.\n\n{remedy}\n")).into_response()
        }
    };
    let headers = response.headers_mut();
    if let (Ok(true), Ok(cookie)) = (checked, auth.cookie.to_string().parse()) {
        headers.insert(header::SET_COOKIE, cookie);
    }
    for (name, value) in SECURITY_HEADERS {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    fn auth() -> Auth {
        let cookie = Cookie::new("volery-1", "crumb");
        Auth { token: "right".into(), cookie, names: vec!["volery.test".into()] }
    }

    fn request(method: &str, uri: &str, headers: &[(&str, &str)]) -> Request {
        let start = Request::builder().method(method).uri(uri);
        let request = headers.iter().fold(start, |it, (name, value)| it.header(*name, *value));
        request.body(axum::body::Body::empty()).unwrap()
    }

    #[test]
    fn a_host_is_accepted_only_as_an_address_or_by_its_whole_name() {
        let accepts = |host| auth().check_site(request("GET", "/", &[("host", host)]).headers());
        for host in ["localhost:1", "127.0.0.1", "[::1]:1", "VOLERY.test:1"] {
            assert!(accepts(host).is_ok(), "{host}");
        }
        for host in ["localhost.other.test", "127.0.0.1.other.test", "a.volery.test", ""] {
            assert!(accepts(host).is_err(), "{host}");
        }
    }

    #[test]
    fn a_link_or_a_cookie_only_reads_and_a_wrong_token_overrides_both() {
        let check = |method, uri, headers: &[(&str, &str)]| {
            auth().check_token(&request(method, uri, headers)).ok()
        };
        let cookie = ("cookie", "other=1; volery-1=crumb");
        assert_eq!(check("GET", "/?token=right", &[]), Some(true));
        assert_eq!(check("GET", "/", &[cookie]), Some(false));
        assert_eq!(check("POST", "/?token=right", &[cookie]), None);
        assert_eq!(check("POST", "/", &[("authorization", "bearer right")]), Some(false));
        assert_eq!(check("GET", "/?token=right", &[cookie, ("authorization", "Bearer no")]), None);
    }
}
