use volery_admin::fork::{ForkRequest, fork};
use volery_project::{Command, View};

use crate::scratch::{Scratch, message};

#[tokio::test]
async fn a_fork_has_the_state_of_its_point_and_leaves_the_original_alone() {
    let scratch = Scratch::new().await;
    scratch.run_to_report(Command::Run(None)).await;
    let point = scratch.view().last_seq().unwrap();
    scratch.run_to_report(Command::RequestChanges(message("Water too."))).await;
    let end = scratch.view().last_seq().unwrap();

    let request = ForkRequest { name: "copy".into(), at: Some(point), platforms: false };
    fork(&scratch.dir, &request).await.unwrap();

    let copy = View::open(&scratch.dir.home().named("copy").unwrap()).unwrap();
    assert_eq!(copy.report().unwrap().unwrap(), "Planted.");
    assert_eq!(scratch.view().report().unwrap().unwrap(), "Watered.");
    assert_eq!(scratch.view().last_seq().unwrap(), end);
    assert!(fork(&scratch.dir, &request).await.is_err(), "the name is taken");
}
