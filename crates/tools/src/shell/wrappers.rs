//! Finds the command that a wrapper starts: `git push` for `timeout -k 1 5 git push`.

use volery_spec::CommandWords;

use super::effect::{CommandEffect, interpreted};

struct Wrapper {
    name: &'static str,
    /// Its options that take no value, and those that take one. Any other leaves the line unsure.
    flags: &'static str,
    valued: &'static str,
    /// How many words come between the options and the command.
    operands: usize,
}

const fn wrapper(
    name: &'static str,
    flags: &'static str,
    valued: &'static str,
    operands: usize,
) -> Wrapper {
    Wrapper { name, flags, valued, operands }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("builtin", "", "", 0),
    wrapper("busybox", "", "", 0),
    wrapper("chroot", "", "", 1),
    wrapper("chrt", "-b -f -i -o -r", "", 1),
    wrapper("command", "-p -v -V", "", 0),
    wrapper("doas", "-n", "-u", 0),
    wrapper("env", "- -0 -i -v --ignore-environment --null", "-C -u --chdir --unset", 0),
    wrapper("exec", "-c -l", "-a", 0),
    wrapper("flock", "-n -o -s -u -x --nonblock --shared", "-E -w --timeout --wait", 1),
    wrapper("ionice", "-t", "-c -n", 0),
    wrapper("ltrace", "-c -f", "-e -o", 0),
    wrapper("nice", "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n --adjustment", 0),
    wrapper("nohup", "", "", 0),
    wrapper("setsid", "-c -f -w --fork --wait", "", 0),
    wrapper("stdbuf", "", "-e -i -o --error --input --output", 0),
    wrapper("strace", "-c -f -q -t -T -y", "-e -o -s", 0),
    wrapper("sudo", "-b -E -H -k -n -S", "-g -u --group --user", 0),
    wrapper("taskset", "-a -c --cpu-list", "", 1),
    wrapper("time", "-a -p -v --verbose", "-f -o --format --output", 0),
    wrapper(
        "timeout",
        "-f -p -v --foreground --preserve-status --verbose",
        "-k -s --kill-after --signal",
        1,
    ),
    wrapper("watch", "-d -e -g -t", "-n --interval", 0),
    wrapper(
        "xargs",
        "-0 -i -p -r -t -x --no-run-if-empty --null --verbose",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
        0,
    ),
];

pub(super) fn is_wrapper(name: &str) -> bool {
    WRAPPERS.iter().any(|wrapper| wrapper.name == name)
}

pub(super) fn effect(name: &str, arguments: &[Option<String>]) -> CommandEffect {
    let Some(wrapper) = WRAPPERS.iter().find(|wrapper| wrapper.name == name) else {
        return CommandEffect::None;
    };
    let mut rest = arguments;
    let Some(options) = wrapper.options(&mut rest) else { return CommandEffect::Unknown };
    let option = |name: &str| options.iter().find(|(own, _)| own == name).map(|(_, value)| *value);
    let is_assignment = |word: &&Option<String>| word.as_ref().is_some_and(|it| it.contains('='));
    let command = rest.iter().skip(wrapper.operands).skip_while(is_assignment);
    let mut command: CommandWords = command.cloned().collect();
    match (name, command.as_slice()) {
        (_, []) => return CommandEffect::Sets,
        ("command", _) if option("-v").or(option("-V")).is_some() => return CommandEffect::None,
        ("flock", [Some(option), text @ ..]) if option.starts_with('-') => {
            return interpreted(text);
        }
        ("watch", text) => return interpreted(text),
        ("xargs", _) => match option("-I").or(option("-i").map(|_| Some("{}"))) {
            None => command.push(None),
            Some(None) => return CommandEffect::Unknown,
            Some(Some(mark)) => command.iter_mut().for_each(|word| {
                word.take_if(|word| word.contains(mark));
            }),
        },
        _ => {}
    }
    CommandEffect::Runs(vec![command])
}

impl Wrapper {
    /// Takes the leading options off `rest`, each with its value if that is known.
    fn options<'a>(
        &self,
        rest: &mut &'a [Option<String>],
    ) -> Option<Vec<(String, Option<&'a str>)>> {
        let has = |list: &str, name: &str| list.split(' ').any(|own| own == name);
        let mut options = Vec::new();
        while let [Some(word), after @ ..] = *rest
            && word.starts_with('-')
        {
            *rest = after;
            if word == "--" {
                break;
            }
            // Each name that the word may hold, with the text after it.
            let names: Vec<(String, &str)> = match word.split_once('=') {
                Some((name, value)) if word.starts_with("--") => vec![(name.into(), value)],
                _ if word.starts_with("--") || word == "-" => vec![(word.clone(), "")],
                _ => (word.char_indices().skip(1))
                    .map(|(at, c)| (format!("-{c}"), word.get(at + c.len_utf8()..).unwrap_or("")))
                    .collect(),
            };
            for (name, attached) in names {
                if has(self.valued, &name) {
                    let value = match attached {
                        "" => rest.split_off_first()?.as_deref(),
                        _ => Some(attached),
                    };
                    options.push((name, value));
                    break;
                }
                has(self.flags, &name).then(|| options.push((name, None)))?;
            }
        }
        Some(options)
    }
}
