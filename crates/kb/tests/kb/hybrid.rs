use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::json;
use volery_kb::{Embedder, SearchResults, SearchWarning};
use volery_testkit::ModelServer;

use crate::notes::*;

const KEY: &str = "sk-dummy-0123456789";
const NOTES: [(&str, &str); 3] = [
    ("bird.md", "The wren sings."),
    ("car.md", "The engine stalls."),
    ("fish.md", "The trout swims."),
];

#[derive(Default)]
struct Script {
    /// The statuses of the next answers. After them all is well.
    statuses: VecDeque<u16>,
    extra_dimensions: usize,
    batches: Vec<Vec<String>>,
}

/// It knows three topics, and answers in reverse order.
fn server() -> (ModelServer, Embedder, Arc<Mutex<Script>>) {
    let script = Arc::new(Mutex::new(Script::default()));
    let shared = script.clone();
    let server = ModelServer::with(move |request| {
        assert!(request.path.ends_with("/embeddings"));
        assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
        let mut script = shared.lock().unwrap();
        let texts: Vec<String> = serde_json::from_value(request.body["input"].clone()).unwrap();
        let items = texts.iter().enumerate().rev().map(|(index, text)| {
            let topics = [["wren", "feathers"], ["engine", "vehicle"], ["trout", "fins"]];
            let mut vector: Vec<u8> =
                topics.map(|words| words.iter().any(|it| text.contains(it)).into()).into();
            vector.resize(3 + script.extra_dimensions, 0);
            json!({"index": index, "embedding": vector})
        });
        let answer = json!({"data": items.collect::<Vec<_>>()});
        match script.statuses.pop_front().unwrap_or(200) {
            200 => {
                script.batches.push(texts);
                request.status(200, "", &answer.to_string());
            }
            status => request.status(
                status,
                "",
                &json!({"error": {"message": format!("no {KEY}")}}).to_string(),
            ),
        }
        None
    });
    let mut embedder = Embedder::new(server.url(), "small".into());
    embedder.key = Some(KEY.into());
    (server, embedder, script)
}

async fn search(notes: &ScratchNotes, embedder: &Embedder, query: &str) -> SearchResults {
    notes.note_index.search(query, Some(2), Some(embedder)).await.unwrap()
}

async fn embedded(notes: &ScratchNotes, embedder: &Embedder) -> usize {
    notes.note_index.index(&[], Some(embedder)).await.unwrap().embedded
}

#[tokio::test]
async fn words_and_meaning_are_fused_and_only_new_text_is_embedded() {
    let (mut notes, (_server, embedder, script)) = (ScratchNotes::with(&NOTES), server());
    notes.note_index.settings.batch_size = 2;
    notes.note_index.settings.query_instruction = Some("Find: ".into());
    assert_eq!(embedded(&notes, &embedder).await, 3);
    let found = search(&notes, &embedder, "vehicle swims").await;
    assert_eq!(locations(&found.hits), "fish.md:1 car.md:1");
    assert!(found.shortfall.is_none());
    let batches = std::mem::take(&mut script.lock().unwrap().batches);
    assert_eq!(
        batches,
        [vec![NOTES[0].1, NOTES[1].1], vec![NOTES[2].1], vec!["Find: vehicle swims"]]
    );

    notes.note_index.settings.max_batch_chars = 12;
    notes.write("bird.md", "The wren sings.\n# A\nshort\n# B\nlonger than a batch");
    assert!(matches!(
        search(&notes, &embedder, "short").await.shortfall,
        Some(SearchWarning::Unembedded(2))
    ));
    assert_eq!(embedded(&notes, &embedder).await, 2);
    assert_eq!(script.lock().unwrap().batches[1..], [["A\n# A\nshort"], ["B\n# B\nlonger"]]);
}

#[tokio::test]
async fn another_model_or_dimension_embeds_everything_again() {
    let (notes, (_server, mut embedder, script)) = (ScratchNotes::with(&NOTES), server());
    assert_eq!(embedded(&notes, &embedder).await, 3);
    assert_eq!(embedded(&notes, &embedder).await, 0);
    embedder.model = "large".into();
    assert_eq!(search(&notes, &embedder, "feathers").await.hits, []);
    assert_eq!(embedded(&notes, &embedder).await, 3);

    script.lock().unwrap().extra_dimensions = 1;
    notes.write("new.md", "More.");
    assert_eq!(embedded(&notes, &embedder).await, 4);
    script.lock().unwrap().extra_dimensions = 2;
    assert!(matches!(
        search(&notes, &embedder, "fins").await.shortfall,
        Some(SearchWarning::Unembedded(4))
    ));
    assert_eq!(embedded(&notes, &embedder).await, 4);
    assert_eq!(locations(&search(&notes, &embedder, "fins").await.hits[..1]), "fish.md:1");
}

#[tokio::test]
async fn a_failing_server_is_retried_resumed_and_searched_without() {
    let (mut notes, (_server, embedder, script)) = (ScratchNotes::with(&NOTES), server());
    notes.note_index.settings.batch_size = 1;
    script.lock().unwrap().statuses = [429, 200, 401].into();
    let error = notes.note_index.index(&[], Some(&embedder)).await.unwrap_err().to_string();
    assert!(error.contains("401 Unauthorized: no [secret]"), "{error}");
    assert_eq!(embedded(&notes, &embedder).await, 2);

    script.lock().unwrap().statuses = [503, 503].into();
    let found = search(&notes, &embedder, "trout").await;
    assert_eq!(locations(&found.hits), "fish.md:1");
    assert!(found.shortfall.unwrap().to_string().starts_with("only the text was searched"));
}
