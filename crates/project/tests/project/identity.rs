use volery_core::ActivationId;
use volery_project::AgentIdentity;

use crate::scratch::Scratch;

#[test]
fn a_token_names_one_activation_of_one_project() {
    let (own, other) = (Scratch::new(), Scratch::new());
    let identity = AgentIdentity::new(&"digger".into(), ActivationId(7));
    let token = identity.token(&own.dir).unwrap();
    identity.token(&other.dir).unwrap();

    assert_eq!(AgentIdentity::of(&token, &own.dir), Some(identity));
    assert_eq!(AgentIdentity::of(&token, &other.dir), None);
    assert_eq!(AgentIdentity::of(&token.replacen("digger", "pm", 1), &own.dir), None);
    assert_eq!(AgentIdentity::of(&token.replacen(":7:", ":8:", 1), &own.dir), None);
}
