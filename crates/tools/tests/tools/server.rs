//! A web server on loopback that answers from a function.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the request's target and the connection.
    pub fn start(answer: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, answer) = (Arc::clone(&server.requests), Arc::new(answer));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (requests, answer) = (Arc::clone(&requests), Arc::clone(&answer));
                std::thread::spawn(move || {
                    let mut reader = BufReader::new(&stream);
                    let lines = reader.by_ref().lines().map_while(Result::ok);
                    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("");
                    let length = head.iter().find_map(|it| it.strip_prefix("content-length: "));
                    let mut whole = head.join("\n") + "\n\n";
                    let mut body = reader.take(length.map_or(0, |it| it.parse().unwrap()));
                    let _ = body.read_to_string(&mut whole);
                    requests.lock().unwrap().push(whole);
                    answer(target, &mut stream);
                });
            }
        });
        server
    }

    pub fn serving(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        let (header, body) = (format!("Content-Type: {content_type}"), body.into());
        Self::start(move |_, stream| respond(stream, "200 OK", &header, &body))
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host())
    }

    /// The target of each.
    pub fn requests(&self) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests.iter().map(|it| it.split(' ').nth(1).unwrap_or("").into()).collect()
    }

    /// With its headers and body.
    pub fn last_request(&self) -> String {
        self.requests.lock().unwrap().last().unwrap().clone()
    }
}

/// The body ends when the connection does.
pub fn respond(stream: &mut TcpStream, status: &str, header: &str, body: &[u8]) {
    let head = format!("HTTP/1.1 {status}\r\n{header}\r\nConnection: close\r\n\r\n");
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}
