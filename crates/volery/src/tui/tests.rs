//! The screens as snapshots, and what keys do to them. `tests/cli/tui.rs` has real projects.

use insta::assert_snapshot;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Span;
use serde_json::json;
use volery_core::{AnswerCode, ApprovalId, Escape, RequestId, Timestamp, Usd};
use volery_project::{ApprovalView, DeltaKind, LiveDelta, Time};
use volery_spec::Priority;

use super::app::App;
use super::draw::{LiveTimes, draw};
use super::keys::UiEffect;
use super::model::*;
use super::rows::binding;
use super::text::*;

const START: Timestamp = Timestamp(1_000_000);
const HOSTILE: &str = "\x1b[2J\x1b]52;c;eA==\x07\u{9b}1m\r\u{202e}a\u{200b}b";

fn row(id: RowId, name: &str, state: &str, indicator: Indicator, about: &str) -> Row {
    Row { about: about.into(), ..Row::new("aviary", id, name.into(), state.into(), indicator) }
}

fn agent(name: &str, state: &str, indicator: Indicator, about: &str) -> Row {
    let send = OnPress::Write(format!("To {name}"), UiAction::Send(name.into(), Priority::P2));
    Row {
        bindings: vec![binding('s', "send", send)],
        since: (state == "running").then_some(START),
        pending_reply: (indicator == Indicator::Busy).then(|| (name.into(), RequestId(7))),
        cost: "$0.42".into(),
        ..row(RowId::Agent(name.into()), name, state, indicator, about)
    }
}

fn task(id: &str, state: &str, indicator: Indicator, about: &str, team: Option<&str>) -> Row {
    let cancel = OnPress::Confirm(format!("Cancel {id}?"), UiAction::CancelTask(id.into()));
    Row {
        bindings: vec![binding('c', "cancel", cancel)],
        team: team.map(Into::into),
        ..row(RowId::Task(id.into()), id, state, indicator, about)
    }
}

fn code(id: u64) -> AnswerCode {
    AnswerCode(format!("{id}-ab12"))
}

fn allow(id: u64) -> UiAction {
    UiAction::Answer(ApprovalId(id), code(id), ApprovalAnswer::Allow)
}

fn approval(id: u64) -> Row {
    let key = RowId::Approval(code(id));
    Row {
        bindings: vec![binding('y', "allow", OnPress::DoIfRead(allow(id)))],
        ..row(key, &format!("#{id}"), "file.write", Indicator::NeedsPerson, "scribe · count.md")
    }
}

fn summary() -> ProjectSummary {
    let team = Some("tm_0a1b2c3d4e5f");
    ProjectSummary {
        name: "aviary".into(),
        state: "running, at work".into(),
        indicator: Indicator::Busy,
        budget: "$3.10 of $10.00 in 24h".into(),
        spent: Usd::from(3.1),
        share_used: Some(0.31),
        needs: vec!["2 approvals".into(), "1 task waits".into()],
        rows: vec![
            agent("pm", "running", Indicator::Busy, "thinking · woke for a message from user"),
            agent("scribe", "running", Indicator::NeedsPerson, "waits for approval 1: file.write"),
            agent("scout", "quiet", Indicator::Idle, "waits for a message"),
            task(
                "t_333333333333",
                "running",
                Indicator::Busy,
                "worker · 数一数东边树林里的猫头鹰和鹪鹩 🦉",
                team,
            ),
            task(
                "t_222222222222",
                "input_required",
                Indicator::NeedsPerson,
                "help: Which wood?",
                team,
            ),
            task("t_111111111111", "completed", Indicator::Good, "codex · Count the wrens.", None),
            row(
                RowId::Team("tm_0a1b2c3d4e5f".into()),
                "tm_0a1b2c3d4e5f",
                "running",
                Indicator::Busy,
                "Owls",
            ),
            approval(1),
            approval(2),
            row(RowId::Project, "aviary", "running, at work", Indicator::Busy, "2 approvals"),
        ],
        bindings: vec![binding('X', "stop", OnPress::Confirm("Stop?".into(), UiAction::Stop))],
        ..ProjectSummary::default()
    }
}

/// The loop of the real command, with `text` as every row's detail.
struct TestScreen {
    app: App,
    size: (u16, u16),
    text: Vec<TextBlock>,
    live_times: LiveTimes,
}

impl TestScreen {
    fn new(size: (u16, u16), summaries: Vec<ProjectSummary>) -> Self {
        let text = vec![TextBlock::new("▸ file_read path: census.csv", ACCENT)];
        Self {
            app: App::new("no project at /birds".into(), summaries),
            size,
            text,
            live_times: LiveTimes::default(),
        }
    }

    fn usual() -> Self {
        Self::new((100, 16), vec![summary()])
    }

    fn screen(&mut self) -> String {
        self.app.set_detail(self.app.wanted(), self.text.clone());
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        let drawn =
            terminal.draw(|frame| self.live_times = draw(frame, &mut self.app, START.plus(75_000)));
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

    fn press(&mut self, key: impl Into<KeyEvent>) -> Option<UiEffect> {
        self.screen();
        self.app.press(key.into())
    }

    fn types(&mut self, keys: &str) -> Vec<UiEffect> {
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
        let mut summaries = self.app.summaries.clone();
        change(&mut summaries[0].rows);
        self.app.set_summaries(summaries);
    }

    fn hear(&mut self, request: u64, offset: usize, text: &str) {
        let (request, kind, text) = (RequestId(request), DeltaKind::Text, text.into());
        self.app.streams.add(
            "aviary".into(),
            LiveDelta { agent: "pm".into(), request, kind, offset, text, call: None },
        );
    }
}

fn command(action: UiAction, text: &str) -> UiCommand {
    UiCommand { project: "aviary".into(), action, text: text.into() }
}

fn act(action: UiAction, text: &str) -> [UiEffect; 1] {
    [UiEffect::Act(command(action, text))]
}

fn asked(arguments: serde_json::Value, diff: Option<&str>) -> Vec<TextBlock> {
    super::detail::call(&ApprovalView {
        id: ApprovalId(1),
        agent: Some("scribe".into()),
        tool: Some(volery_spec::Tool::FileWrite.into()),
        sender: None,
        host: None,
        cli_tool: None,
        arguments,
        diff: diff.map(Into::into),
        escape: Some(Escape::Unsandboxed),
        rule: None,
        offers: Vec::new(),
        scope: None,
        chat: None,
        chat_scope: None,
        task_id: None,
        asked_at: Time(START),
        refused_at: None,
        code: code(1),
        is_routine: false,
    })
}

#[test]
fn agents_with_a_reply_arriving() {
    let mut tui = TestScreen::usual();
    tui.hear(7, 0, "There are ");
    tui.hear(7, 10, "three");
    tui.hear(7, 30, "owls");
    assert_snapshot!(tui.screen());
    tui.change(|rows| rows[0].pending_reply = Some(("pm".into(), RequestId(8))));
    assert!(!tui.screen().contains("There are"));
}

#[test]
fn tasks_and_the_members_of_a_team() {
    let mut tui = TestScreen::usual();
    assert_snapshot!("tasks", tui.after("2"));
    assert_snapshot!("teams", tui.after("t\t"));
    assert_snapshot!("members", tui.after("\njc"));
    assert_eq!(tui.after("n\x1b"), tui.after("3"));
}

#[test]
fn an_approval_with_its_diff_and_arguments() {
    let mut tui = TestScreen::new((100, 22), vec![summary()]);
    let content = format!("owls: 3\npath: elsewhere{}rm -r .", " ".repeat(40));
    let diff = "@@ -1 +1 @@\n-owls: 2\n+owls: 3";
    tui.text = asked(json!({"path": "count.md", "content": content}), Some(diff));
    assert_snapshot!(tui.after("!"));
}

#[test]
fn writing_filtering_and_help() {
    let mut tui = TestScreen::usual();
    assert_snapshot!("writing", tui.after("sLook east.\t"));
    assert_snapshot!("filter", tui.after("\x1b/sc"));
    tui.size = (100, 26);
    assert_snapshot!("help", tui.after("\x1b?"));
}

#[test]
fn small_terminals_several_projects_and_none() {
    assert_snapshot!("narrow", TestScreen::new((60, 20), vec![summary()]).screen());
    assert_snapshot!("too_small", TestScreen::new((20, 4), vec![summary()]).screen());
    assert_snapshot!("no_project", TestScreen::new((80, 12), Vec::new()).screen());
    let rows =
        vec![Row::new("loft", RowId::Project, "loft".into(), "stopped".into(), Indicator::Idle)];
    let loft = ProjectSummary { name: "loft".into(), rows, ..ProjectSummary::default() };
    assert_snapshot!("projects", TestScreen::new((100, 12), vec![summary(), loft]).after("5"));
}

#[test]
fn outside_text_is_spelled_out_at_every_size() {
    let text = format!("{HOSTILE}漢字🦉\n\t{HOSTILE}");
    let mut summary = ProjectSummary { name: "aviary".into(), state: text.clone(), ..summary() };
    summary.rows[0] = Row { name: text.clone(), ..agent("pm", &text, Indicator::Busy, &text) };
    for size in
        [0, 1, 29, 30, 31, 89, 90, 200].into_iter().flat_map(|w| [0, 9, 10, 11, 40].map(|h| (w, h)))
    {
        for keys in ["", "\n", "?", "/", "s", "2c"] {
            let mut tui = TestScreen::new(size, vec![summary.clone()]);
            tui.text = asked(json!({&text: text}), Some(&text));
            tui.hear(7, 0, &text);
            tui.types(keys);
            tui.app.paste(&text);
            tui.app.notice = Some((Indicator::Bad, text.clone()));
            let screen = tui.screen();
            assert!(!screen.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'));
            let spelled = r"\u{1b}[2J\u{1b}]52;c;eA==\u{7}\u{9b}1m\r\u{202e}a\u{200b}b漢字🦉";
            assert!(size != (200, 40) || screen.contains(spelled), "{screen}");
        }
    }
}

#[test]
fn wrapping_loses_nothing_and_overflows_nowhere() {
    let text = "rm  漢字漢字 ❤️❤️👩‍👩‍👧 e\u{301}e\u{301}     -rf";
    for (width, wrap_mode) in
        (4..30).flat_map(|width| [(width, WrapMode::Words), (width, WrapMode::Exact)])
    {
        let lines = TextBlock::new(text, PLAIN).with_wrap(wrap_mode).lines(width);
        assert!(lines.iter().all(|line| line.width() <= width));
        assert_eq!(
            lines.iter().map(|line| line.to_string().replace('↪', "")).collect::<String>(),
            text
        );
    }
}

#[test]
fn a_key_acts_on_the_row_that_was_seen_or_on_none() {
    let mut tui = TestScreen::usual();
    tui.types("4");
    tui.change(|rows| rows.insert(0, approval(3)));
    assert_eq!(tui.types("y"), act(allow(1), ""));
    tui.change(|rows| rows.retain(|row| row.name != "#1"));
    assert_snapshot!("row_gone", tui.after("yy"));
    assert_eq!(tui.types("jy"), act(allow(2), ""));

    tui.types("2c");
    tui.change(|rows| rows.retain(|row| row.name != "t_333333333333"));
    assert_eq!(tui.types("y"), act(UiAction::CancelTask("t_333333333333".into()), ""));
}

#[test]
fn a_long_call_is_allowed_only_with_its_end_on_the_screen() {
    let mut tui = TestScreen::usual();
    tui.text = asked(json!({"command": format!("ls{}rm -r .", "\n".repeat(20))}), None);
    assert!(!tui.after("4yy").contains("rm -r ."));
    assert!(tui.after("y").contains("rm -r ."));
    tui.size = (20, 5);
    tui.after("y");
    tui.size = (100, 16);
    assert_eq!(tui.types("y"), act(allow(1), ""));
}

#[test]
fn a_paste_is_never_keys_and_a_failed_message_is_kept() {
    let mut tui = TestScreen::usual();
    tui.types("2c");
    tui.app.paste("y");
    tui.after("n1sA");
    tui.app.paste("b\rc");
    tui.press(KeyEvent::new(KeyCode::Enter, KeyModifiers::ALT));
    let send = |priority| UiAction::Send("pm".into(), priority);
    assert_eq!(tui.types("d\t\n"), act(send(Priority::P1), "Ab\nc\nd"));
    tui.app.finish(command(send(Priority::P1), "Ab"), Err("refused".into()));
    assert!(tui.screen().contains("✗ refused"));
    tui.after("js\n\x1bk");
    assert_eq!(tui.types("s\n"), act(send(Priority::P2), "Ab"));
}

#[test]
fn output_follows_its_end_until_it_is_scrolled_back() {
    let mut tui = TestScreen::usual();
    let lines = |count| (1..=count).map(|n| TextBlock::new(format!("line {n}."), PLAIN)).collect();
    tui.text = lines(50);
    assert!(tui.screen().contains("line 50."));
    tui.press(KeyCode::PageUp);
    let held = tui.screen();
    tui.text = lines(60);
    assert_eq!(tui.screen(), held);
    tui.press(KeyCode::End);
    assert!(tui.screen().contains("line 60."));
}

#[test]
fn the_clock_runs_only_for_an_age_on_the_screen() {
    let mut tui = TestScreen::usual();
    tui.screen();
    assert!(tui.live_times.ages);
    tui.after("/scout");
    assert_eq!(tui.live_times, LiveTimes::default());
}
