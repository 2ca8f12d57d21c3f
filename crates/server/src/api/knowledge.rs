//! Routes for the knowledge base. A search is a POST, because it also updates the index.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_kb::{Error, Hit, Indexed, SearchResults};
use volery_project::{ProjectDir, View};
use volery_runtime::{KbOverview, Knowledge};

use super::Routes;
use super::extract::{ApiResult, JsonBody, ProjectScope};
use crate::{Code, Problem};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Knowledge base")
        .get("/kb", status, "Show what is indexed, and what is not yet")
        .post("/kb/index", index, "Update the index")
        .post("/kb/search", search, "Find the passages that match best")
}

#[derive(Serialize, JsonSchema)]
struct KbStatus {
    #[serde(flatten)]
    overview: KbOverview,
    /// Why the embedding model cannot be used.
    notice: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Notes {
    /// Index only these notes or folders.
    #[serde(default)]
    files: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
    #[schemars(range(min = 1, max = 100))]
    top_k: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct Hits {
    items: Vec<Hit>,
    /// Why the search by meaning was left out or incomplete.
    notice: Option<String>,
}

fn open(dir: &ProjectDir) -> Result<Knowledge, Problem> {
    let host = volery_runtime::connector(dir, volery_runtime::IfNoHost::OnlyCommit);
    Knowledge::open(&*View::open(dir)?.spec()?, &dir.origin()?.root, dir, host).ok_or_else(|| {
        Problem::new(Code::InvalidState, Knowledge::ABSENT)
            .remedy("Configure one, and then reload the configuration.")
    })
}

fn refusal(error: Error) -> Problem {
    let code = match error {
        Error::EmptyQuery | Error::NotANote { .. } => Code::InvalidInput,
        Error::NoCorpus(_) | Error::Embedding(_) => Code::NotReady,
        _ => Code::Internal,
    };
    Problem::new(code, error.to_string())
}

async fn status(scope: ProjectScope) -> ApiResult<KbStatus> {
    scope
        .detached(async |dir| {
            let (overview, fault) = open(&dir)?.status().await.map_err(refusal)?;
            Ok(KbStatus { overview, notice: fault.map(|fault| fault.to_string()) })
        })
        .await
}

async fn index(
    scope: ProjectScope,
    JsonBody(Notes { files }): JsonBody<Notes>,
) -> ApiResult<Indexed> {
    scope.detached(async move |dir| open(&dir)?.index(&files).await.map_err(refusal)).await
}

async fn search(
    scope: ProjectScope,
    JsonBody(Search { query, top_k }): JsonBody<Search>,
) -> ApiResult<Hits> {
    if top_k.is_some_and(|count| !(1..=100).contains(&count)) {
        return Err(Problem::invalid("`top_k` must be from 1 to 100"));
    }
    scope
        .detached(async move |dir| {
            let SearchResults { hits, shortfall } =
                open(&dir)?.search(&query, top_k).await.map_err(refusal)?;
            Ok(Hits { items: hits, notice: shortfall.map(|gap| gap.to_string()) })
        })
        .await
}
