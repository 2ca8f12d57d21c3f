use std::fs;

use volery_admin::health::JournalHealth;
use volery_admin::maintenance::Removal;
use volery_runtime::Client;

use crate::scratch::Scratch;

#[tokio::test]
async fn a_project_is_removed_only_once_it_is_at_rest() {
    let scratch = Scratch::new().await;
    let remove = async || Removal::of(scratch.dir.home(), "garden", false)?.carry_out().await;
    let mut host = Client::open(&scratch.dir, false).await.unwrap();
    host.go_live().await.unwrap();

    assert!(remove().await.is_err());
    assert!(scratch.dir.journal().exists());

    host.close().await.unwrap();
    remove().await.unwrap();
    assert!(!scratch.dir.path().exists());
}

#[tokio::test]
async fn a_journal_that_was_overwritten_is_reported_as_damaged() {
    let scratch = Scratch::new().await;
    assert!(matches!(
        JournalHealth::of(&scratch.dir),
        JournalHealth::Intact { was_hosted: false, .. }
    ));

    fs::write(scratch.dir.journal(), [b'x'; 8192]).unwrap();

    assert!(matches!(JournalHealth::of(&scratch.dir), JournalHealth::Damaged(_)));
}
