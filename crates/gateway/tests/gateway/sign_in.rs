//! A subscription's tokens, which several CLIs share.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread::JoinHandle;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::scene::*;

const FAR_OFF: u64 = 9_000_000_000;

fn jwt(expiry: u64, signature: &str) -> String {
    format!("e30.{}.real-{signature}", URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()))
}

fn signed_in(expiry: u64) -> Scene {
    let mut scene = Scene::new();
    let tokens = json!({"access_token": jwt(expiry, "old"), "refresh_token": "real-refresh-1", "id_token": jwt(1, "id"), "account_id": "a"});
    let file = json!({"tokens": tokens, "kept": "real-other"}).to_string();
    fs::write(scene.home.path().join("auth.json"), file).unwrap();
    let config = scene.fill("openai_base_url = 'URL/codex'\nchatgpt_base_url = 'URL'");
    scene.files.insert(".codex/config.toml".into(), config);
    scene.set("CODEX_REFRESH_TOKEN_URL_OVERRIDE", "URL/token").set_up("codex", "openai").unwrap();
    assert!(!scene.inside().contains("real-"), "{}", scene.inside());
    scene
}

fn saved(scene: &Scene) -> Value {
    serde_json::from_slice(&fs::read(scene.home.path().join("auth.json")).unwrap()).unwrap()
}

fn refresh(scene: &Scene) -> JoinHandle<Answer> {
    let asked = json!({"grant_type": "refresh_token", "refresh_token": "x", "client_id": "c", "scope": "narrow"});
    scene.request("POST URL/token", &[], &asked.to_string())
}

fn call(scene: &Scene) -> JoinHandle<Answer> {
    let file: Value = serde_json::from_str(&scene.files[Path::new(".codex/auth.json")]).unwrap();
    let bearer = format!("Bearer {}", file["tokens"]["access_token"].as_str().unwrap());
    scene.request("POST URL/codex/responses", &[("authorization", &bearer)], r#"{"model":"m"}"#)
}

#[test]
fn two_refreshes_at_once_spend_the_token_once_and_save_the_new_ones() {
    let scene = signed_in(1);
    let (answers, exchange) = ([refresh(&scene), refresh(&scene)], scene.next());
    let sent =
        json!({"grant_type": "refresh_token", "refresh_token": "real-refresh-1", "client_id": "c"});
    assert_eq!(exchange.body, sent);
    let access = jwt(FAR_OFF, "new");
    answer_json(
        exchange,
        &json!({"access_token": access, "refresh_token": "real-refresh-2", "more": "real-x"}),
    );
    for answer in answers.map(|it| it.join().unwrap()) {
        assert!(answer.status == 200 && !answer.text.contains("real-"), "{}", answer.text);
        assert!(answer.text.contains(access.strip_suffix("real-new").unwrap()));
    }
    assert!(!scene.was_reached());

    let file = saved(&scene);
    assert_eq!([&file["tokens"]["refresh_token"], &file["kept"]], ["real-refresh-2", "real-other"]);
    let mode = fs::metadata(scene.home.path().join("auth.json")).unwrap().permissions().mode();
    assert_eq!((mode & 0o777, fs::read_dir(scene.home.path()).unwrap().count()), (0o600, 1));
    assert_eq!(scene.secrets.mask("real-refresh-2".into()), "[secret]");
    let _answer = call(&scene);
    assert_eq!(scene.next().headers["authorization"], format!("Bearer {access}"));
}

#[test]
fn a_good_token_is_refreshed_only_once_the_vendor_has_rejected_it() {
    let scene = signed_in(FAR_OFF);
    assert_eq!((refresh(&scene).join().unwrap().status, scene.was_reached()), (200, false));
    let (before, answer) = (saved(&scene), call(&scene));
    scene.next().status(401, "", "");
    assert_eq!(answer.join().unwrap().status, 401);

    let answer = refresh(&scene);
    scene.next().status(400, "", "real-refresh-1 was used already");
    let Answer { status, text, .. } = answer.join().unwrap();
    assert_eq!((status, &*text, saved(&scene)), (400, "[secret] was used already", before));
}

#[test]
fn a_token_that_the_users_own_cli_has_saved_is_used_at_once() {
    let scene = signed_in(1);
    let mut file = saved(&scene);
    file["tokens"]["access_token"] = jwt(FAR_OFF, "theirs").into();
    fs::write(scene.home.path().join("auth.json"), file.to_string()).unwrap();
    assert_eq!(refresh(&scene).join().unwrap().status, 200);
    let _answer = call(&scene);
    assert!(scene.next().headers["authorization"].ends_with("real-theirs"));
}
