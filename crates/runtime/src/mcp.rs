//! A configuration's MCP servers, for a host and for the commands that sign in to one or try it.

use std::path::Path;
use std::sync::Arc;

use volery_mcp::{McpPool, ResolvedServer, ServerFault, SignIns};
use volery_project::resolver::Resolver;
use volery_project::{Error, Home};
use volery_secrets::Secrets;
use volery_spec::{McpServer, NotReady, Span, Spec};

/// For a server that is only being tried.
const PATIENCE: Span = Span(10_000);

pub fn sign_ins(secrets: Arc<Secrets>) -> Result<SignIns, Error> {
    Ok(SignIns { folder: Home::sign_ins()?, secrets })
}

/// `settings` has its secrets restored.
pub(crate) fn resolve(
    (name, settings): (&String, &McpServer),
    root: &Path,
    resolver: &mut Resolver,
) -> Result<ResolvedServer, NotReady> {
    let mut expand = |pairs| {
        resolver.expand(pairs).map_err(|error| error.about(format_args!("the MCP server `{name}`")))
    };
    let (env, headers) = (expand(&settings.env)?, expand(&settings.headers)?);
    Ok(ResolvedServer {
        name: name.clone(),
        settings: settings.clone(),
        env,
        headers,
        cwd: root.into(),
    })
}

/// The server as a host would see it, with the secrets that its settings hold.
pub fn server(spec: &Spec, root: &Path, name: &str) -> Result<(ResolvedServer, Secrets), NotReady> {
    let mut resolver = Resolver::default();
    let restored = resolver.restored(spec)?;
    let entry = restored.mcp_servers.get_key_value(name);
    let entry = entry.ok_or_else(|| format!("there is no MCP server `{name}`"))?;
    Ok((resolve(entry, root, &mut resolver)?, Secrets::new(resolver.secrets)))
}

/// Connects to a server at a `url`, and counts its tools. The caller has checked that it is trusted.
pub async fn try_remote(spec: &Spec, root: &Path, name: &str) -> Result<usize, ServerFault> {
    let down = |why: &dyn ToString| ServerFault::Down(why.to_string());
    let (mut server, secrets) = server(spec, root, name).map_err(|why| down(&why))?;
    server.settings.timeout = PATIENCE;
    let sign_ins = sign_ins(secrets.into()).map_err(|why| down(&why))?;
    let pool = McpPool::start(vec![server], &sign_ins, |_| Err("it has no program".into()));
    pool.ready().await;
    match pool.faults().pop() {
        Some((_, ServerFault::Down(why))) => Err(down(&sign_ins.secrets.mask(why))),
        Some((_, fault)) => Err(fault),
        None => Ok(pool.tools().len()),
    }
}
