//! `shell.exec` in each sandbox, as root and as another user: what must fail, and what must work.

use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::json;
use volery_spec::Tool;
use volery_testkit::{have, program};

use crate::account::{Account, User, backend, succeed};
use crate::scratch::{SECRET, Scratch};
use crate::server::{Server, respond};

pub fn tests() -> Vec<Trial> {
    let tests = [
        (
            "cargo_tests_a_crate_with_dependencies",
            cargo_tests_a_crate_with_dependencies as fn(_, _),
        ),
        ("pytest_runs_in_a_venv", pytest_runs_in_a_venv),
        ("private_things_are_out_of_reach", private_things_are_out_of_reach),
    ];
    let mut trials = Vec::new();
    for sandbox in ["bubblewrap", "landlock"] {
        let mut add = |name: String, test: Box<dyn FnOnce() + Send>| {
            trials.push(crate::trial(format!("sandboxed::{sandbox}::{name}"), move || {
                if have(sandbox, volery_sandbox::choose(&backend(sandbox)).is_ok()) {
                    test();
                }
            }));
        };
        for (name, test) in tests {
            for user in [User::Root, User::Other] {
                add(format!("{user:?}::{name}"), Box::new(move || test(sandbox, user)));
            }
        }
        let own_toolchain = move || the_real_toolchain_and_cache_work_offline(sandbox);
        add("the_real_toolchain_and_cache_work_offline".into(), Box::new(own_toolchain));
    }
    trials
}

#[track_caller]
fn works(account: &Account, sandbox: &str, command: &str, network: bool) -> String {
    let text = account.call(sandbox, Tool::Shell, json!({"command": command, "network": network}));
    assert!(text.ends_with("[exit code 0]"), "{sandbox}, {command}:\n{text}");
    text
}

fn private_things_are_out_of_reach(sandbox: &'static str, user: User) {
    let scratch = Scratch::new();
    scratch.put("reference/provider.key", SECRET);
    scratch.put(".cargo/credentials.toml", SECRET);
    scratch.put(".cargo/config.toml", format!("registry.token = '{SECRET}'"));
    scratch.put(".cargo/bin/tool", "");
    scratch.put(".ssh/id_dummy", SECRET);
    let Some(mut account) = Account::new(scratch, user) else { return };
    account.env.push(("PROVIDER_KEY", SECRET.into()));
    let server = Server::serving("text/plain", "");
    // Its environment is the host's, and its id is known beforehand.
    let mut twin = account.command("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
    let root = account.scratch.root.display();

    let allowed = format!(
        "cat {root}/reference/manual {root}/state/artifacts/bob/result {root}/.cargo/bin/tool \
         && touch file ~/file $TMPDIR/file {root}/state/artifacts/ada/file && echo ${{PROVIDER_KEY-}}"
    );
    assert_eq!(works(&account, sandbox, &allowed, false), "manualshared\n[exit code 0]");
    works(&account, sandbox, "test -e file -a -e ~/file -a -e $TMPDIR/file", false);

    for command in [
        format!("grep -q {SECRET} /proc/{}/environ", twin.id()),
        format!("cat {root}/reference/provider.key"),
        format!("cat {root}/.cargo/credentials.toml"),
        format!("cat {root}/.cargo/config.toml"),
        format!("cat {root}/.ssh/id_dummy"),
        format!("cat {root}/state/journal"),
        format!("cat {root}/state/agents/bob/workspace/notes"),
        format!("cat {root}/outside"),
        format!("echo >> {root}/state/artifacts/bob/result"),
        format!("echo >> {root}/.cargo/bin/tool"),
        format!("echo >> {root}/reference/manual"),
        format!("touch {root}/reference/new"),
        format!("chmod 777 {root}/reference/manual"),
        format!(": > /dev/tcp/127.0.0.1/{}", server.port),
    ] {
        let text = account.call(sandbox, Tool::Shell, json!({"command": command}));
        let refused = text.ends_with("[exit code 1]") || text.ends_with("[exit code 2]");
        assert!(refused, "{command}:\n{text}");
        works(&account, "none", &command, false);
    }
    twin.wait().unwrap();
}

/// Serves the files below `folder`.
fn file_server(folder: &Path) -> Server {
    let folder = folder.to_owned();
    Server::start(move |target, stream| match fs::read(folder.join(target.trim_matches('/'))) {
        Ok(body) => respond(stream, "200 OK", "ETag: \"1\"", &body),
        Err(_) => respond(stream, "404 Not Found", "Server: test", b""),
    })
}

fn manifest(name: &str, dependencies: &str) -> String {
    let package = format!("name = '{name}'\nversion = '1.0.0'\nedition = '2021'");
    format!("[package]\n{package}\n[lib]\ndoctest = false\n[dependencies]\n{dependencies}\n")
}

/// Adds a crate with a six-letter name to the sparse registry in `served`.
fn publish(scratch: &Scratch, name: &str) {
    scratch.put(format!("{name}-1.0.0/Cargo.toml"), manifest(name, ""));
    scratch.put(format!("{name}-1.0.0/src/lib.rs"), "pub const ONE: u8 = 1;");
    let pack =
        format!("tar czf served/{name} {name}-1.0.0 && sha256sum < served/{name} | head -c 64");
    let sum = succeed(Command::new("sh").args(["-c", &pack]).current_dir(&scratch.root));
    let entry = json!({"name": name, "vers": "1.0.0", "deps": [], "cksum": sum, "features": {}});
    let (first, rest) = name.split_at(2);
    scratch.put(format!("served/{first}/{}/{name}", rest.split_at(2).0), entry.to_string());
}

fn cargo_tests_a_crate_with_dependencies(sandbox: &'static str, user: User) {
    if program("git").is_none() {
        return;
    }
    let scratch = Scratch::new();
    let registry = file_server(&scratch.root.join("served"));
    scratch.put("served/config.json", json!({"dl": registry.url("/{crate}")}).to_string());
    publish(&scratch, "cached");
    publish(&scratch, "remote");
    scratch.put("cloned/Cargo.toml", manifest("cloned", ""));
    scratch.put("cloned/src/lib.rs", "pub const ONE: u8 = 1;");
    let config = format!("[registries.test]\nindex = 'sparse+{}'", registry.url("/"));
    scratch.give(".cargo/config.toml", config);
    scratch.put(".cargo/config.toml", "build.jobs = 2");
    let dependencies = format!(
        "cached = {{ version = '1', registry = 'test' }}\ncloned.git = 'file://{}/cloned'",
        scratch.root.display()
    );
    scratch.give("Cargo.toml", manifest("app", &dependencies));
    scratch.give("src/lib.rs", "#[test] fn sum() { assert_eq!(cached::ONE + cloned::ONE, 2); }");
    let Some(account) = Account::new(scratch, user) else { return };
    account.install_rust();

    let as_user = |script: &str| succeed(account.command("sh").args(["-c", script]));
    as_user(
        "cd cloned && git init && git add . && git -c user.name=a -c user.email=a@b commit -m a",
    );
    as_user("cd state/agents/ada/workspace && cargo fetch");
    let list_cache = || as_user("find .cargo -printf '%p %s %T@\\n' | sort");
    let cache = list_cache();
    assert!(works(&account, sandbox, "cargo test", false).contains("1 passed"));

    let add = "echo \"remote = { version = '1', registry = 'test' }\" >> Cargo.toml
        sed -i s/cloned::/remote::/ src/lib.rs; sed -i /^cloned/d Cargo.toml; ! cargo fetch";
    works(&account, sandbox, add, false);
    assert!(works(&account, sandbox, "cargo test", true).contains("Downloaded remote"));
    assert!(works(&account, sandbox, "cargo test", false).contains("1 passed"));
    assert_eq!(list_cache(), cache);
    assert_eq!(registry.requests().iter().filter(|target| *target == "/cached").count(), 1);
}

fn pytest_runs_in_a_venv(sandbox: &'static str, user: User) {
    let check = Command::new("/usr/bin/python3").args(["-Ic", "import ensurepip, pytest"]).output();
    if !have("python3-venv and python3-pytest", check.is_ok_and(|it| it.status.success())) {
        return;
    }
    let scratch = Scratch::new();
    let index = file_server(&scratch.root.join("served"));
    scratch.put("served/answer.py", "VALUE = 42");
    scratch.put(
        "served/answer-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: answer\nVersion: 1",
    );
    scratch.put("served/answer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true");
    scratch.put("served/answer-1.dist-info/RECORD", "");
    let wheel = "answer-1-py3-none-any.whl";
    let zip = ["-m", "zipfile", "-c", wheel, "answer.py", "answer-1.dist-info"];
    succeed(Command::new("/usr/bin/python3").args(zip).current_dir(scratch.root.join("served")));
    scratch.give(
        "test_it.py",
        "import answer, sys\n\
         def test_it(tmp_path):\n  \
           (tmp_path / 'file').write_text('x')\n  \
           assert answer.VALUE == 42 and sys.prefix.endswith('.venv')\n",
    );
    let Some(account) = Account::new(scratch, user) else { return };

    works(&account, sandbox, "python3 -m venv --system-site-packages .venv", false);
    let install = format!(".venv/bin/pip install --no-index {}/{wheel}", index.url(""));
    works(&account, sandbox, &install, true);
    let text = works(&account, sandbox, ". .venv/bin/activate && python -m pytest", false);
    assert!(text.contains("1 passed"), "{text}");
}

/// Building this workspace has put `strsim` into the cache of the user who runs the tests.
fn the_real_toolchain_and_cache_work_offline(sandbox: &str) {
    let mut scratch = Scratch::new();
    scratch.context.sandbox = volery_sandbox::choose(&backend(sandbox)).unwrap();
    scratch.give("Cargo.toml", manifest("app", "strsim = '0.11'"));
    scratch
        .give("src/lib.rs", r#"#[test] fn it() { assert_eq!(strsim::hamming("a", "b"), Ok(1)); }"#);
    let text = scratch.ok(Tool::Shell, json!({"command": "cargo test"}));
    assert!(text.contains("1 passed"), "{text}");
}
