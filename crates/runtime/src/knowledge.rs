//! A project's knowledge base: where its index lives, what it may hold, and what a model is told.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::Serialize;
use volery_kb::{EmbedError, Embedder, IndexStatus, Indexed, NoteIndex, Observer, SearchResults};
use volery_models::{NoPrice, Pricing};
use volery_project::ProjectDir;
use volery_project::prices::{price_fault, price_notice};
use volery_project::resolver::{Embedding, Resolver};
use volery_service::Connector;
use volery_spec::{NotReady, PathNames, Spec, Tool};

use crate::embedding_budget::{EmbeddingBudget, Payer};

pub struct Knowledge {
    library: NoteIndex,
    /// Kept only if there is an embedding model to look up in it.
    spec: Option<Spec>,
    embedder: OnceLock<Result<(Embedder, Arc<Pricing>), NotReady>>,
    user: Payer,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct KbOverview {
    pub corpus_dir: PathBuf,
    pub index_file: PathBuf,
    pub model: Option<String>,
    #[serde(flatten)]
    pub status: IndexStatus,
}

impl Knowledge {
    pub const ABSENT: &str = "this project has no knowledge base. Set `corpus_dir` in \
        `.volery/tools/kb.yaml`, or under `tools.kb` in the project file.";

    /// Reads nothing. `None` if the project has no `corpus_dir`.
    pub fn open(
        spec: &Spec,
        root: &Path,
        dir: &ProjectDir,
        host: Arc<dyn Connector>,
    ) -> Option<Self> {
        let settings = spec.tools.kb.clone().filter(|kb| kb.corpus_dir.is_some())?;
        let workspace = spec.project_root.as_deref().unwrap_or(root);
        Some(Self {
            spec: settings.model.is_some().then(|| spec.clone()),
            embedder: OnceLock::new(),
            user: Payer { agent: None, host },
            library: NoteIndex {
                root: workspace.into(),
                file: dir.path().join("kb").join(format!("{}.sqlite", settings.index)),
                settings,
                admits: admission(spec, workspace, dir),
                observer: Arc::new(|_| {}),
            },
        })
    }

    pub fn observed_by(mut self, observer: Observer) -> Self {
        self.library.observer = observer;
        self
    }

    /// Whether its calls count against the limits that the project has pinned.
    pub fn is_budgeted(&self) -> bool {
        self.embedder(&self.user).0.is_some_and(|embedder| embedder.budget.is_some())
    }

    /// With a model that cannot be used, the text is indexed before that is reported.
    pub async fn index(&self, paths: &[PathBuf]) -> Result<Indexed, volery_kb::Error> {
        self.index_for(&self.user, paths).await
    }

    async fn index_for(
        &self,
        payer: &Payer,
        paths: &[PathBuf],
    ) -> Result<Indexed, volery_kb::Error> {
        let (embedder, fault) = self.embedder(payer);
        let indexed = self.library.index(paths, embedder.as_ref()).await?;
        fault.map_or(Ok(indexed), |fault| Err(fault.into()))
    }

    pub async fn search(
        &self,
        query: &str,
        top_k: Option<u32>,
    ) -> Result<SearchResults, volery_kb::Error> {
        self.search_for(&self.user, query, top_k).await
    }

    async fn search_for(
        &self,
        payer: &Payer,
        query: &str,
        top_k: Option<u32>,
    ) -> Result<SearchResults, volery_kb::Error> {
        let (embedder, fault) = self.embedder(payer);
        let found = self.library.search(query, top_k, embedder.as_ref()).await?;
        Ok(SearchResults { shortfall: fault.map(Into::into).or(found.shortfall), ..found })
    }

    /// With why the model cannot be used, if it cannot.
    pub async fn status(&self) -> Result<(KbOverview, Option<EmbedError>), volery_kb::Error> {
        let (embedder, fault) = self.embedder(&self.user);
        let NoteIndex { root, file, settings, .. } = &self.library;
        let overview = KbOverview {
            corpus_dir: root.join(settings.corpus_dir.clone().unwrap_or_default()),
            index_file: file.clone(),
            model: settings.model.clone(),
            status: self.library.status(embedder.as_ref()).await?,
        };
        Ok((overview, fault))
    }

    pub(crate) async fn search_text(
        &self,
        query: String,
        top_k: Option<u32>,
        payer: Payer,
    ) -> Result<String, volery_kb::Error> {
        // An agent may have edited a note a moment ago.
        let SearchResults { hits, shortfall } = self.search_for(&payer, &query, top_k).await?;
        let mut parts: Vec<_> = hits.iter().map(ToString::to_string).collect();
        if parts.is_empty() {
            parts.push("No note matches. Try other words, in the language of the notes.".into());
        }
        parts.extend(shortfall.map(|shortfall| format!("[Incomplete: {shortfall}.]")));
        Ok(parts.join("\n\n"))
    }

    pub(crate) async fn index_text(
        &self,
        paths: Vec<String>,
        payer: Payer,
    ) -> Result<String, volery_kb::Error> {
        // `/workspace` is the file tools' other name for the workspace.
        let path = |path: &String| path.strip_prefix("/workspace/").unwrap_or(path).into();
        let paths: Vec<_> = paths.iter().map(path).collect();
        Ok(self.index_for(&payer, &paths).await?.to_string())
    }

    fn embedder(&self, payer: &Payer) -> (Option<Embedder>, Option<EmbedError>) {
        let (Some(spec), Some(name)) = (&self.spec, &self.library.settings.model) else {
            return (None, None);
        };
        let resolved = self.embedder.get_or_init(|| {
            let mut resolver = Resolver::default();
            let spec = resolver.restored(spec)?;
            let Embedding { connection, model, dimensions, timeout, pricing } =
                resolver.embedding(&spec, name)?;
            let mut embedder = Embedder::new(connection.base_url, model);
            (embedder.key, embedder.headers) = (connection.key, connection.headers);
            (embedder.dimensions, embedder.timeout) = (dimensions, timeout);
            price_fault(&spec, name, None, &pricing)
                .map_or(Ok((embedder, pricing.into())), |why| Err(why.into()))
        });
        let (mut embedder, pricing) = match resolved.clone() {
            Ok(resolved) => resolved,
            Err(why) => return (None, Some(EmbedError::Setup(why.into()))),
        };
        // The default of `limits.tokens` is there to stop an agent that runs away. A large corpus on a
        // free server must not use it up.
        if pricing.no_price() != Some(NoPrice::Local) || spec.limits.tokens.is_some() {
            let (payer, model, notice) =
                (payer.clone(), name.clone(), price_notice(spec, name, &pricing));
            embedder.budget = Some(Arc::new(EmbeddingBudget { payer, model, pricing, notice }));
        }
        (Some(embedder), None)
    }
}

/// A hit shows a note's text, so what an agent may not read freely is not indexed.
fn admission(spec: &Spec, workspace: &Path, dir: &ProjectDir) -> volery_kb::NoteFilter {
    let rules = &spec.permissions;
    let denied =
        [Tool::FileRead, Tool::KbSearch, Tool::KbIndex].map(|tool| rules.denied_paths(tool));
    let closed = denied.into_iter().flatten().chain(rules.asking_paths(Tool::FileRead));
    let closed: Vec<_> = closed.cloned().collect();
    let (workspace, private) = (workspace.to_owned(), dir.home().private_folders());
    Arc::new(move |note| {
        let whole = workspace.join(note);
        let place = || PathNames([&whole, note].map(|path| path.to_string_lossy().into()).into());
        !private.iter().any(|folder| whole.starts_with(folder))
            && !closed.iter().any(|glob| glob.covers(&place()))
    })
}
