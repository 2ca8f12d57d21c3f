use serde_json::{Value, json};
use volery_core::ActivationId;
use volery_project::{AgentIdentity, ErrorKind};
use volery_service::{Caller, ErrorReport, Offer, Sweep, SweepOptions};

use crate::scratch::Scratch;

#[tokio::test]
async fn only_a_person_forces_a_removal_and_no_agent_merges() {
    let scratch = Scratch::new().await;
    let as_caller = |caller| volery_runtime::service(scratch.dir.clone(), caller, "/".into());
    let agent = Caller::Agent(AgentIdentity::new(&"digger".into(), ActivationId(1)));
    let force = async |caller| {
        let options = SweepOptions { dry_run: false, force: true };
        as_caller(caller)
            .sweep(Sweep::Named(Vec::new()), options)
            .await
            .map_err(|it| it.kind())
            .err()
    };

    assert_eq!(force(Caller::Person).await, None);
    assert_eq!(force(Caller::Assistant).await, Some(ErrorKind::PermissionDenied));
    assert_eq!(force(agent.clone()).await, Some(ErrorKind::PermissionDenied));
    let merge = as_caller(agent).queue_merges(&["pm".into()], true).await;
    assert_eq!(merge.unwrap_err().kind(), ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn a_model_is_told_an_error_as_a_code_that_it_can_act_on() {
    let scratch = Scratch::new().await;
    let call = Offer::all().call("get_task_result", json!({"task_id": "t_0123"})).unwrap();

    let error = volery_runtime::for_user(&scratch.dir).call(call).await.unwrap_err();

    let result: Value = serde_json::from_str(&ErrorReport::from(error).to_result()).unwrap();
    let fields: Vec<_> = result["error"].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["code", "message", "retryable"]);
    assert_eq!(result["error"]["code"], "task_not_found");
    assert_eq!(result["error"]["retryable"], false);
}
