//! The screens as snapshots, and what keys do to them. `tests/cli/tui.rs` has real projects.

use insta::assert_snapshot;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Span;
use serde_json::json;
use volery_core::{ApprovalId, Escape, RequestId, Timestamp, Usd};
use volery_project::{ApprovalView, Delta, DeltaKind, Time};
use volery_spec::Priority;

use super::app::App;
use super::draw::{Clocks, draw};
use super::keys::Effect;
use super::model::*;
use super::rows::offer;
use super::text::*;

const START: Timestamp = Timestamp(1_000_000);
const HOSTILE: &str = "\x1b[2J\x1b]52;c;eA==\x07\u{9b}1m\r\u{202e}a\u{200b}b";

fn row(id: Id, name: &str, state: &str, mood: Mood, about: &str) -> Row {
    Row { about: about.into(), ..Row::new("aviary", id, name.into(), state.into(), mood) }
}

fn agent(name: &str, state: &str, mood: Mood, about: &str) -> Row {
    let send = Step::Write(format!("To {name}"), Deed::Send(name.into(), Priority::P2));
    Row {
        offers: vec![offer('s', "send", send)],
        since: (state == "running").then_some(START),
        speaker: (mood == Mood::Busy).then(|| (name.into(), RequestId(7))),
        cost: "$0.42".into(),
        ..row(Id::Agent(name.into()), name, state, mood, about)
    }
}

fn task(id: &str, state: &str, mood: Mood, about: &str, team: Option<&str>) -> Row {
    let cancel = Step::Confirm(format!("Cancel {id}?"), Deed::CancelTask(id.into()));
    Row {
        offers: vec![offer('c', "cancel", cancel)],
        team: team.map(Into::into),
        ..row(Id::Task(id.into()), id, state, mood, about)
    }
}

fn allow(id: u64) -> Deed {
    Deed::Answer(ApprovalId(id), START, Answer::Allow)
}

fn approval(id: u64) -> Row {
    let key = Id::Approval(ApprovalId(id), START);
    Row {
        offers: vec![offer('y', "allow", Step::Endorse(allow(id)))],
        ..row(key, &format!("#{id}"), "file.write", Mood::NeedsPerson, "scribe · count.md")
    }
}

fn sheet() -> Sheet {
    let team = Some("tm_0a1b2c3d4e5f");
    Sheet {
        name: "aviary".into(),
        state: "running, at work".into(),
        mood: Mood::Busy,
        budget: "$3.10 of $10.00 in 24h".into(),
        spent: Usd::from(3.1),
        share_used: Some(0.31),
        needs: vec!["2 approvals".into(), "1 task waits".into()],
        rows: vec![
            agent("pm", "running", Mood::Busy, "thinking · woke for a message from user"),
            agent("scribe", "running", Mood::NeedsPerson, "waits for approval 1: file.write"),
            agent("scout", "quiet", Mood::Idle, "waits for a message"),
            task(
                "t_333333333333",
                "running",
                Mood::Busy,
                "worker · 数一数东边树林里的猫头鹰和鹪鹩 🦉",
                team,
            ),
            task("t_222222222222", "input_required", Mood::NeedsPerson, "help: Which wood?", team),
            task("t_111111111111", "completed", Mood::Good, "codex · Count the wrens.", None),
            row(
                Id::Team("tm_0a1b2c3d4e5f".into()),
                "tm_0a1b2c3d4e5f",
                "running",
                Mood::Busy,
                "Owls",
            ),
            approval(1),
            approval(2),
            row(Id::Project, "aviary", "running, at work", Mood::Busy, "2 approvals"),
        ],
        offers: vec![offer('X', "stop", Step::Confirm("Stop?".into(), Deed::Stop))],
        unlisted: 0,
    }
}

/// The loop of the real command, with `text` as every row's detail.
struct Desk {
    app: App,
    size: (u16, u16),
    text: Vec<Passage>,
    clocks: Clocks,
}

impl Desk {
    fn new(size: (u16, u16), sheets: Vec<Sheet>) -> Self {
        let text = vec![Passage::new("▸ file_read path: census.csv", ACCENT)];
        Self {
            app: App::new("no project at /birds".into(), sheets),
            size,
            text,
            clocks: Clocks::default(),
        }
    }

    fn usual() -> Self {
        Self::new((100, 16), vec![sheet()])
    }

    fn screen(&mut self) -> String {
        self.app.set_detail(self.app.wanted(), self.text.clone());
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        let drawn =
            terminal.draw(|frame| self.clocks = draw(frame, &mut self.app, START.plus(75_000)));
        let mut screen = String::new();
        for cells in drawn.unwrap().buffer.content.chunks(self.size.0.max(1).into()) {
            let (mut line, mut cells) = (String::new(), cells.iter());
            while let Some(cell) = cells.next() {
                line += cell.symbol();
                if Span::raw(cell.symbol()).width() == 2 {
                    cells.next();
                }
            }
            screen += &format!("{}\n", line.trim_end());
        }
        screen
    }

    fn press(&mut self, key: impl Into<KeyEvent>) -> Option<Effect> {
        self.screen();
        self.app.press(key.into())
    }

    fn types(&mut self, keys: &str) -> Vec<Effect> {
        let code = |c| match c {
            '\n' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            c => KeyCode::Char(c),
        };
        keys.chars().filter_map(|c| self.press(code(c))).collect()
    }

    fn after(&mut self, keys: &str) -> String {
        assert_eq!(self.types(keys), []);
        self.screen()
    }

    fn change(&mut self, change: impl FnOnce(&mut Vec<Row>)) {
        let mut sheets = self.app.sheets.clone();
        change(&mut sheets[0].rows);
        self.app.set_sheets(sheets);
    }

    fn hear(&mut self, request: u64, offset: usize, text: &str) {
        let (request, kind, text) = (RequestId(request), DeltaKind::Text, text.into());
        self.app
            .streams
            .add("aviary".into(), Delta { agent: "pm".into(), request, kind, offset, text });
    }
}

fn order(deed: Deed, text: &str) -> Order {
    Order { project: "aviary".into(), deed, text: text.into() }
}

fn act(deed: Deed, text: &str) -> [Effect; 1] {
    [Effect::Act(order(deed, text))]
}

fn asked(arguments: serde_json::Value, diff: Option<&str>) -> Vec<Passage> {
    super::detail::call(&ApprovalView {
        id: ApprovalId(1),
        agent: Some("scribe".into()),
        tool: Some(volery_spec::Tool::FileWrite.into()),
        sender: None,
        cli_tool: None,
        arguments,
        diff: diff.map(Into::into),
        escape: Some(Escape::Unsandboxed),
        rule: None,
        chat: None,
        chat_scope: None,
        task_id: None,
        asked_at: Time(START),
        is_routine: false,
    })
}

#[test]
fn agents_with_a_reply_arriving() {
    let mut desk = Desk::usual();
    desk.hear(7, 0, "There are ");
    desk.hear(7, 10, "three");
    desk.hear(7, 30, "owls");
    assert_snapshot!(desk.screen());
    desk.change(|rows| rows[0].speaker = Some(("pm".into(), RequestId(8))));
    assert!(!desk.screen().contains("There are"));
}

#[test]
fn tasks_and_the_members_of_a_team() {
    let mut desk = Desk::usual();
    assert_snapshot!("tasks", desk.after("2"));
    assert_snapshot!("teams", desk.after("t\t"));
    assert_snapshot!("members", desk.after("\njc"));
    assert_eq!(desk.after("n\x1b"), desk.after("3"));
}

#[test]
fn an_approval_with_its_diff_and_arguments() {
    let mut desk = Desk::new((100, 22), vec![sheet()]);
    let content = format!("owls: 3\npath: elsewhere{}rm -r .", " ".repeat(40));
    let diff = "@@ -1 +1 @@\n-owls: 2\n+owls: 3";
    desk.text = asked(json!({"path": "count.md", "content": content}), Some(diff));
    assert_snapshot!(desk.after("!"));
}

#[test]
fn writing_filtering_and_help() {
    let mut desk = Desk::usual();
    assert_snapshot!("writing", desk.after("sLook east.\t"));
    assert_snapshot!("filter", desk.after("\x1b/sc"));
    desk.size = (100, 24);
    assert_snapshot!("help", desk.after("\x1b?"));
}

#[test]
fn small_terminals_several_projects_and_none() {
    assert_snapshot!("narrow", Desk::new((60, 20), vec![sheet()]).screen());
    assert_snapshot!("too_small", Desk::new((20, 4), vec![sheet()]).screen());
    assert_snapshot!("no_project", Desk::new((80, 12), Vec::new()).screen());
    let rows = vec![Row::new("loft", Id::Project, "loft".into(), "stopped".into(), Mood::Idle)];
    let loft = Sheet { name: "loft".into(), rows, ..Sheet::default() };
    assert_snapshot!("projects", Desk::new((100, 12), vec![sheet(), loft]).after("5"));
}

#[test]
fn outside_text_is_spelled_out_at_every_size() {
    let text = format!("{HOSTILE}漢字🦉\n\t{HOSTILE}");
    let mut sheet = Sheet { name: "aviary".into(), state: text.clone(), ..sheet() };
    sheet.rows[0] = Row { name: text.clone(), ..agent("pm", &text, Mood::Busy, &text) };
    for size in
        [0, 1, 29, 30, 31, 89, 90, 200].into_iter().flat_map(|w| [0, 9, 10, 11, 40].map(|h| (w, h)))
    {
        for keys in ["", "\n", "?", "/", "s", "2c"] {
            let mut desk = Desk::new(size, vec![sheet.clone()]);
            desk.text = asked(json!({&text: text}), Some(&text));
            desk.hear(7, 0, &text);
            desk.types(keys);
            desk.app.paste(&text);
            desk.app.notice = Some((Mood::Bad, text.clone()));
            let screen = desk.screen();
            assert!(!screen.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'));
            let spelled = r"\u{1b}[2J\u{1b}]52;c;eA==\u{7}\u{9b}1m\r\u{202e}a\u{200b}b漢字🦉";
            assert!(size != (200, 40) || screen.contains(spelled), "{screen}");
        }
    }
}

#[test]
fn wrapping_loses_nothing_and_overflows_nowhere() {
    let text = "rm  漢字漢字 ❤️❤️👩‍👩‍👧 e\u{301}e\u{301}     -rf";
    for (width, fit) in (4..30).flat_map(|width| [(width, Fit::Words), (width, Fit::Exact)]) {
        let lines = Passage::new(text, PLAIN).fitted(fit).lines(width);
        assert!(lines.iter().all(|line| line.width() <= width));
        assert_eq!(
            lines.iter().map(|line| line.to_string().replace('↪', "")).collect::<String>(),
            text
        );
    }
}

#[test]
fn a_key_acts_on_the_row_that_was_seen_or_on_none() {
    let mut desk = Desk::usual();
    desk.types("4");
    desk.change(|rows| rows.insert(0, approval(3)));
    assert_eq!(desk.types("y"), act(allow(1), ""));
    desk.change(|rows| rows.retain(|row| row.name != "#1"));
    assert_snapshot!("row_gone", desk.after("yy"));
    assert_eq!(desk.types("jy"), act(allow(2), ""));

    desk.types("2c");
    desk.change(|rows| rows.retain(|row| row.name != "t_333333333333"));
    assert_eq!(desk.types("y"), act(Deed::CancelTask("t_333333333333".into()), ""));
}

#[test]
fn a_long_call_is_allowed_only_with_its_end_on_the_screen() {
    let mut desk = Desk::usual();
    desk.text = asked(json!({"command": format!("ls{}rm -r .", "\n".repeat(20))}), None);
    assert!(!desk.after("4yy").contains("rm -r ."));
    assert!(desk.after("y").contains("rm -r ."));
    desk.size = (20, 5);
    desk.after("y");
    desk.size = (100, 16);
    assert_eq!(desk.types("y"), act(allow(1), ""));
}

#[test]
fn a_paste_is_never_keys_and_a_failed_message_is_kept() {
    let mut desk = Desk::usual();
    desk.types("2c");
    desk.app.paste("y");
    desk.after("n1sA");
    desk.app.paste("b\rc");
    desk.press(KeyEvent::new(KeyCode::Enter, KeyModifiers::ALT));
    let send = |priority| Deed::Send("pm".into(), priority);
    assert_eq!(desk.types("d\t\n"), act(send(Priority::P1), "Ab\nc\nd"));
    desk.app.finish(order(send(Priority::P1), "Ab"), Err("refused".into()));
    assert!(desk.screen().contains("✗ refused"));
    desk.after("js\n\x1bk");
    assert_eq!(desk.types("s\n"), act(send(Priority::P2), "Ab"));
}

#[test]
fn output_follows_its_end_until_it_is_scrolled_back() {
    let mut desk = Desk::usual();
    let lines = |count| (1..=count).map(|n| Passage::new(format!("line {n}."), PLAIN)).collect();
    desk.text = lines(50);
    assert!(desk.screen().contains("line 50."));
    desk.press(KeyCode::PageUp);
    let held = desk.screen();
    desk.text = lines(60);
    assert_eq!(desk.screen(), held);
    desk.press(KeyCode::End);
    assert!(desk.screen().contains("line 60."));
}

#[test]
fn the_clock_runs_only_for_an_age_on_the_screen() {
    let mut desk = Desk::usual();
    desk.screen();
    assert!(desk.clocks.ages);
    desk.after("/scout");
    assert_eq!(desk.clocks, Clocks::default());
}
