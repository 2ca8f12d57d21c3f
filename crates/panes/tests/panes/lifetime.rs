use std::path::Path;
use std::process::Command;

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use volery_panes::{Error, Pane, PaneState, choose, runtime_folder};
use volery_spec::{Multiplexer, PaneBackend};

use crate::scene::{Scene, until};

crate::tests![
    the_program_gets_exactly_what_was_given in ALL,
    a_pane_outlives_its_host_and_closes_whole in ALL,
    a_killed_proxy_takes_the_program_along in REAL,
    the_program_follows_the_size_of_who_attaches in REAL,
    an_idle_pane_never_wakes in TMUX,
    sixteen_start_at_once in REAL,
    what_cannot_run_is_refused in TMUX,
    a_missing_back_end_falls_back_unless_strict in TMUX,
];

const SECOND_HOST: &str = "--second-host";

/// Starts a stored pane, and ends.
pub fn second_host_if_asked() {
    if let [_, flag, pane, program] = std::env::args().collect::<Vec<_>>().as_slice()
        && flag == SECOND_HOST
    {
        let pane: Pane = serde_json::from_str(pane).unwrap();
        crate::block_on(async {
            pane.start(&serde_json::from_str(program).unwrap()).await.unwrap()
        });
        std::process::exit(0);
    }
}

fn is_alive(id: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{id}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

/// The command lines that name `folder`.
fn processes_in(folder: &Path) -> String {
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let lines = all.filter_map(|entry| std::fs::read_to_string(entry.path().join("cmdline")).ok());
    lines.filter(|line| line.contains(folder.to_str().unwrap())).collect()
}

fn sockets(pane: &Pane) -> std::path::PathBuf {
    serde_json::to_value(pane).unwrap()["session"]["sockets"].as_str().unwrap().into()
}

async fn the_program_gets_exactly_what_was_given(scene: Scene) {
    let long = "-'\"\\\n$(touch x) #{pane_id} é;".repeat(2300);
    let script = r#"echo first; printf '%s|' "$@" >args; cut -zd= -f1 /proc/$$/environ | xargs -0 >env
        test "$KEY" = "$(printf 'sec%s' ret)" && echo last >/dev/tty; exit 7"#;
    let mut program = scene.program("sh", &["-c", script, "sh", &long, "", ";"]);
    program.env.insert("KEY".into(), "secret".into());
    assert_eq!(scene.pane.state().await, PaneState::NotStarted);
    scene.pane.start(&program).await.unwrap();
    assert_eq!(scene.exit().await, Some(7));
    assert_eq!(scene.pane.state().await, PaneState::Exited(Some(7)));
    assert!(long.len() > 64 << 10 && scene.read("args") == format!("{long}||;|"));
    assert_eq!(scene.read("env"), "KEY PATH TERM\n");
    assert_eq!(std::fs::read(scene.pane.transcript()).unwrap(), b"first\r\nlast\r\n");
    assert_eq!(scene.pane.screen(1).await.unwrap(), "last");
    let search = Command::new("grep").args(["-rq", "secret"]).arg(scene.root.path()).status();
    assert_eq!(search.unwrap().code(), Some(1));
    assert!(matches!(scene.pane.start(&program).await, Err(Error::Ended)));
}

const STUBBORN: &str = "trap '' TERM HUP; (setsid sleep 600 & echo $! $$ >ids); seq 100; sleep 600";

async fn a_pane_outlives_its_host_and_closes_whole(scene: Scene) {
    let program = scene.program("sh", &["-c", STUBBORN]);
    let mut host = Command::new(std::env::current_exe().unwrap());
    host.arg(SECOND_HOST).env_clear().env("XDG_RUNTIME_DIR", scene.root.path());
    host.args(
        [serde_json::to_string(&scene.pane), serde_json::to_string(&program)].map(Result::unwrap),
    );
    assert!(host.output().unwrap().status.success());
    assert_eq!(scene.shows("100").await.lines().count(), 100);
    assert_eq!(scene.pane.state().await, PaneState::Running);
    let ids = scene.read("ids");
    scene.pane.start(&program).await.unwrap();
    assert!(ids.split_whitespace().all(is_alive));

    let (code, closed) = tokio::join!(scene.exit(), scene.pane.close());
    closed.unwrap();
    assert_eq!(code, None);
    assert!(!ids.split_whitespace().any(is_alive));
    assert_eq!(scene.pane.screen(2).await.unwrap(), "99\n100");
    let sockets = sockets(&scene.pane);
    assert!(sockets.starts_with(runtime_folder()) && !sockets.exists());
    until("no server", async || processes_in(&sockets), str::is_empty).await;
}

async fn a_killed_proxy_takes_the_program_along(scene: Scene) {
    scene.start_sh(STUBBORN).await;
    scene.shows("100").await;
    let proxy = Pid::from_raw(scene.read("pane/keeper.pid").parse().unwrap()).unwrap();
    kill_process(proxy, Signal::KILL).unwrap();
    assert_eq!(scene.exit().await, None);
    assert_eq!(scene.pane.screen(2).await.unwrap(), "99\n100");
    let ids = scene.read("ids");
    let living = async || ids.split_whitespace().filter(|id| is_alive(id)).collect::<String>();
    until("no process", living, str::is_empty).await;
}

async fn the_program_follows_the_size_of_who_attaches(scene: Scene) {
    scene.start_sh("trap 'stty size' WINCH; echo ready; while :; do sleep 600 & wait; done").await;
    scene.shows("ready").await;
    let _person = scene.attach();
    // Less a status line, or a frame.
    scene.shows(if scene.pane.backend() == PaneBackend::Tmux { "34 100" } else { "33 98" }).await;
}

async fn an_idle_pane_never_wakes(scene: Scene) {
    scene.start_sh("echo ready; sleep 600").await;
    scene.shows("ready").await;
    let mut watch = scene.pane.watch();
    watch.next().await;
    let status = format!("/proc/{}/status", scene.read("pane/keeper.pid"));
    let switches = || {
        let status = std::fs::read_to_string(&status).unwrap();
        status.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
    };
    let change = async || {
        let before = switches();
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        switches().replace(&before, "")
    };
    until("a second without waking", change, str::is_empty).await;
}

async fn sixteen_start_at_once(scene: Scene) {
    let backend = scene.choice.backend;
    let runs = (0..16).map(|code| async move {
        let scene = Scene::new(backend).unwrap();
        scene.start_sh(&format!("exit {code}")).await;
        assert_eq!(scene.exit().await, Some(code));
        scene
    });
    join_all(runs).await;
}

async fn what_cannot_run_is_refused(scene: Scene) {
    let mut elsewhere = scene.program("sh", &[]);
    elsewhere.cwd.push("missing");
    let programs = [
        (scene.program("missing", &[]), "not installed"),
        (scene.program("sh", &[&"x".repeat(128 << 10)]), "128 KiB"),
        (scene.program("sh", &["\0"]), "NUL"),
        (elsewhere, "no folder"),
    ];
    for (program, reason) in programs {
        let error = scene.pane.start(&program).await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    let broken =
        volery_panes::ChosenBackend { program: "/bin/false".into(), ..scene.choice.clone() };
    let broken = Pane::plan(&broken, "t", &scene.path("pane"));
    assert!(matches!(broken.start(&scene.program("sh", &[])).await, Err(Error::Backend { .. })));
    scene.start_sh("kill -9 $$").await;
    assert_eq!(scene.exit().await, Some(137));
}

async fn a_missing_back_end_falls_back_unless_strict(scene: Scene) {
    let path = scene.root.path().as_os_str();
    let wanted = Multiplexer { backend: PaneBackend::Herdr, strict: false };
    assert!(matches!(choose(wanted, path), Err(Error::Missing(PaneBackend::Herdr))));
    std::os::unix::fs::symlink(&scene.choice.program, scene.path("tmux")).unwrap();
    let choice = choose(wanted, path).unwrap();
    assert_eq!((choice.backend, choice.fell_back), (PaneBackend::Tmux, true));
    assert!(choose(Multiplexer { strict: true, ..wanted }, path).is_err());
    assert!(!choose(Multiplexer::default(), path).unwrap().fell_back);
}
