//! `volery serve`: runs every project, and serves the API and the web pages.

mod settings;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use clap::Args;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use volery_server::{Auth, Bridging, ProjectRegistry, SchedulerMode};

use self::settings::ServeSettings;
use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;

/// How long requests that are under way may take once the server has been told to stop.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, Args)]
pub struct ServeArgs {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// The port to listen on, or 0 for any free one [default: 39400]
    #[arg(long)]
    port: Option<u16>,
    /// Also accept requests for this host name, such as a reverse proxy's
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Serve the web UI and the API, but run no agents
    #[arg(long)]
    no_scheduler: bool,
    /// Do not connect to chat platforms
    #[arg(long)]
    no_platforms: bool,
}

pub async fn command(context: &Context, args: ServeArgs) -> Result<(), Failure> {
    if context.agent_token()?.is_some() {
        return Err(Failure::usage("you are an agent, and only the user can start the server"));
    }
    let told_to_stop = on_first_signal()?;
    let ServeSettings { address, has_pages, static_dir } = ServeSettings::find(context, &args)?;
    let listener = match &address {
        Some((host, port)) => Some(listen(host, *port).await?),
        None => None,
    };
    let bound = listener.as_ref().map(TcpListener::local_addr).transpose()?;
    let home = context.home()?;
    let names = args.allow_host.into_iter().chain(address.map(|(host, _)| host));
    let auth = Auth::open(&home, names.collect()).map_err(volery_project::at(home.path()))?;
    match &static_dir {
        Some(folder) if folder.is_dir() => note(format_args!(
            "Styles and scripts come from {}. Whoever can write there can act as you.",
            folder.display()
        )),
        Some(folder) => note(format_args!(
            "`static_dir` {} is not a folder, so the built-in styles and scripts are served.",
            folder.display()
        )),
        None => {}
    }
    let scheduling = if args.no_scheduler { SchedulerMode::Off } else { SchedulerMode::On };
    let bridging = if args.no_platforms { Bridging::Off } else { Bridging::On };
    let (registry, supervising) =
        ProjectRegistry::open(home, scheduling, bridging, bound, note).await?;

    let announced = announce(context, &registry, bound.map(|bound| (bound, &auth)), has_pages);
    let pages = if has_pages { volery_web::routes() } else { Default::default() };
    let serving = listener.map(|listener| {
        tokio::spawn(volery_server::serve(listener, registry.clone(), auth, pages, static_dir))
    });
    if announced.is_ok() {
        told_to_stop.await;
        note("Stopping. Press Ctrl-C again to exit at once.");
    }
    registry.close();
    if let Some(serving) = serving {
        let _ = tokio::time::timeout(GRACE, serving).await;
    }
    let _ = supervising.await;
    announced
}

/// Resolves on the first SIGINT or SIGTERM. A second one exits at once, because nothing else can
/// stop the hosts' threads.
fn on_first_signal() -> Result<impl Future<Output = ()>, Failure> {
    let [mut interrupt, mut terminate] =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    let mut next = async move || {
        tokio::select! {
            _ = interrupt.recv() => Exit::Interrupted,
            _ = terminate.recv() => Exit::Terminated,
        }
    };
    let (tell, told) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let _ = tell.send(next().await);
        std::process::exit(next().await as i32);
    });
    Ok(async { drop(told.await) })
}

async fn listen(host: &str, port: u16) -> Result<TcpListener, Failure> {
    let listener = TcpListener::bind((host, port)).await.map_err(|error| {
        Failure::usage(format!("cannot listen on {host}:{port}: {error}. Try --host or --port."))
    })?;
    let bound = listener.local_addr()?;
    if !bound.ip().to_canonical().is_loopback() {
        note(format_args!(
            "warning: {bound} is open to other machines, without TLS. Anyone who learns the token can run commands on this machine. Use an SSH tunnel, or a proxy with TLS."
        ));
    }
    Ok(listener)
}

fn announce(
    context: &Context,
    registry: &ProjectRegistry,
    http: Option<(SocketAddr, &Auth)>,
    has_pages: bool,
) -> Result<(), Failure> {
    let url = http.map(|(bound, _)| format!("http://{}", reachable(bound)));
    let token = http.map(|(_, auth)| auth.token());
    let both = url.as_ref().zip(token);
    let link = both.filter(|_| has_pages).map(|(url, token)| format!("{url}/?token={token}"));
    let access = match (&link, both) {
        (Some(link), _) => format!("Sign in: {link}"),
        (None, Some((url, token))) => format!("The API is at {url}/api, with the token {token}"),
        (None, None) => "HTTP is off, because `observability.http.enabled` is false.".into(),
    };
    let home = registry.home().path().display().to_string();
    let ready = json!({"url": url, "token": token, "link": link, "home": home});
    Ok(context.output.one(&ready, |_| format!("Serving the projects in {home}.\n{access}"))?)
}

/// Replaces an unspecified address with loopback, since a browser refuses to open 0.0.0.0.
fn reachable(mut bound: SocketAddr) -> SocketAddr {
    match bound {
        _ if !bound.ip().is_unspecified() => {}
        SocketAddr::V4(_) => bound.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => bound.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    bound
}
