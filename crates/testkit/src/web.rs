//! A web server on loopback, with or without TLS, that is also its own HTTP proxy.
//!
//! With `HTTPS_PROXY` pointing at it, it answers for [`PUBLIC_SITES`], so a test can stand in for the
//! internet without a look-up or a packet leaving the machine.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// Addresses that are reserved for documentation.
pub const PUBLIC_SITES: [&str; 3] = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];

#[derive(Debug, Clone)]
pub struct WebRequest {
    pub method: String,
    /// With the query.
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct WebReply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl WebReply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, headers: Vec::new(), body: body.into() }
    }

    pub fn status(status: u16) -> Self {
        Self { status, ..Self::ok("") }
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

type Answer = dyn Fn(&WebRequest) -> WebReply + Send + Sync;

struct Site {
    tls: Arc<ServerConfig>,
    answer: Box<Answer>,
    requests: Mutex<Vec<WebRequest>>,
}

pub struct WebServer {
    pub port: u16,
    /// The PEM of the authority that signed its certificate.
    pub authority: String,
    site: Arc<Site>,
}

impl WebServer {
    pub fn start(answer: impl Fn(&WebRequest) -> WebReply + Send + Sync + 'static) -> Self {
        Self::named(&[], answer)
    }

    /// Its certificate has these names too.
    pub fn named(
        names: &[&str],
        answer: impl Fn(&WebRequest) -> WebReply + Send + Sync + 'static,
    ) -> Self {
        let (authority, tls) =
            certify(&[names, &PUBLIC_SITES, &["localhost", "127.0.0.1"]].concat());
        let site = Arc::new(Site { tls, answer: Box::new(answer), requests: Mutex::default() });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, serving) = (listener.local_addr().unwrap().port(), Arc::downgrade(&site));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(site) = serving.upgrade() else { return };
                std::thread::spawn(move || site.connection(stream));
            }
        });
        Self { port, authority, site }
    }

    /// As `backend.network` lists it.
    pub fn host(&self) -> String {
        format!("localhost:{}", self.port)
    }

    pub fn proxy_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Every request so far, but for those that only opened a tunnel.
    pub fn requests(&self) -> Vec<WebRequest> {
        self.site.requests.lock().unwrap().clone()
    }

    /// The same, each as its method and path.
    pub fn lines(&self) -> Vec<String> {
        self.requests().iter().map(|it| format!("{} {}", it.method, it.path)).collect()
    }
}

fn certify(names: &[&str]) -> (String, Arc<ServerConfig>) {
    let (own_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let mut own = CertificateParams::default();
    own.distinguished_name.push(DnType::CommonName, "A test's authority");
    own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    own.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = own.self_signed(&own_key).unwrap().pem();
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.use_authority_key_identifier_extension = true;
    let chain = vec![params.signed_by(&key, &Issuer::new(own, own_key)).unwrap().der().clone()];
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    (authority, config.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap().into())
}

impl Site {
    fn connection(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut first = [0];
        while stream.peek(&mut first)? > 0 {
            if first == [0x16] {
                let session = ServerConnection::new(self.tls.clone()).map_err(io::Error::other)?;
                return self.serve(StreamOwned::new(session, stream));
            }
            self.serve(&stream)?;
        }
        Ok(())
    }

    /// Returns when the client has asked for a tunnel.
    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        loop {
            let request = read_request(&mut reader).ok_or(io::ErrorKind::UnexpectedEof)?;
            let stream = reader.get_mut();
            if request.method == "CONNECT" {
                return stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            }
            self.requests.lock().unwrap().push(request.clone());
            let WebReply { status, headers, body } = (self.answer)(&request);
            let mut head = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n", body.len());
            head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
            let body = if request.method == "HEAD" { &[][..] } else { &body };
            stream.write_all(&[head.as_bytes(), b"\r\n", body].concat())?;
            stream.flush()?;
        }
    }
}

fn read_request(reader: &mut impl BufRead) -> Option<WebRequest> {
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let first = lines.next()?;
    let mut words = first.split(' ').map(str::to_owned);
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = Vec::new();
    let length = headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?;
    reader.by_ref().take(length).read_to_end(&mut body).ok()?;
    while headers.contains_key("transfer-encoding") {
        let size = u64::from_str_radix(&reader.by_ref().lines().next()?.ok()?, 16).ok()?;
        reader.by_ref().take(size).read_to_end(&mut body).ok()?;
        reader.read_line(&mut String::new()).ok()?;
        if size == 0 {
            break;
        }
    }
    Some(WebRequest { method: words.next()?, path: words.next()?, headers, body })
}
