//! An input line like a coding CLI's, with the faults that `say` must see through.

use std::fs::File;
use std::io::{self, Read, Write};

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

pub const FLAG: &str = "--composer";

/// Its argument has a letter for each Enter, and the last letter repeats: `s`ubmit, `i`gnore, break
/// the `l`ine, or open a `d`ialog. Submitted texts go to the file `heard`, as JSON lines.
pub fn run_if_asked() {
    let args: Vec<_> = std::env::args().collect();
    let [_, flag, script] = args.as_slice() else { return };
    if flag != FLAG {
        return;
    }
    let mut modes = tcgetattr(io::stdin()).unwrap();
    modes.make_raw();
    tcsetattr(io::stdin(), OptionalActions::Now, &modes).unwrap();
    let mut heard = File::create("heard").unwrap();
    let mut script = script.chars().chain(script.chars().last().into_iter().cycle());
    let mut keys = io::stdin().lock().bytes().map_while(Result::ok);
    let (mut text, mut is_pasting, mut turns) = (Vec::new(), false, 0);
    print!("\x1b[?2004h");
    loop {
        if !is_pasting {
            let shown = String::from_utf8_lossy(&text).replace('\n', "\r\n┃ ");
            print!("\x1b[2J\x1b[999H{turns} turns\r\n\r\n┃ {shown}");
            io::stdout().flush().unwrap();
        }
        match keys.next() {
            None => std::process::exit(0),
            Some(0x1b) => is_pasting = keys.by_ref().take(5).collect::<Vec<_>>() == b"[200~",
            Some(key) if is_pasting => text.push(key),
            Some(0x15) => text.truncate(text.iter().rposition(|it| *it == b'\n').unwrap_or(0)),
            Some(b'\r') => match script.next().unwrap() {
                's' => {
                    let submitted = String::from_utf8(std::mem::take(&mut text)).unwrap();
                    writeln!(heard, "{}", serde_json::Value::from(submitted)).unwrap();
                    turns += 1;
                }
                'l' => text.push(b'\n'),
                'd' => {
                    print!("\x1b[2J\x1b[999HAllow it?\r\n❯ 1. Yes\r\n  2. No");
                    io::stdout().flush().unwrap();
                    writeln!(heard, "\"key {}\"", char::from(keys.next().unwrap())).unwrap();
                }
                _ => {}
            },
            Some(key) => text.push(key),
        }
    }
}
