//! How a skill is put to a model, with its arguments filled in.

use volery_spec::{InvokedBy, Skill, SkillContext};

const OPENING: &str = "Follow the skill `";
const ALL_ARGUMENTS: &str = "ARGUMENTS";

/// A skill's instructions, as an agent is given them.
pub fn skill(name: &str, skill: &Skill, args: Option<&str>) -> String {
    let files = skill
        .folder
        .as_ref()
        .map(|folder| format!(" The files that it names are in {}.", folder.display()));
    let instructions = filled(skill, args.unwrap_or_default());
    // Without a place for all of the input, a part of it could be lost.
    let has_place = skill.instructions.split('$').skip(1).any(is_all_arguments);
    let args = args.filter(|_| !has_place).map(|args| format!("\n\nApply it to this: {args}"));
    format!(
        "{OPENING}{name}`.{}\n\n{}{}",
        files.unwrap_or_default(),
        instructions.trim(),
        args.unwrap_or_default()
    )
}

/// The name of the skill, given what [`skill`] made of it.
pub fn loaded_skill(text: &str) -> Option<&str> {
    Some(text.strip_prefix(OPENING)?.split_once('`')?.0)
}

/// The user's message that uses a skill. Only an agent's call can start a fork, so a skill that no
/// agent may call runs inline.
pub fn skill_request(name: &str, wanted: &Skill, args: Option<&str>) -> String {
    match wanted.context == SkillContext::Inline || wanted.invoked_by == InvokedBy::User {
        true => skill(name, wanted, args),
        false => format!("Call the skill `{name}`. {}", args.unwrap_or_default()),
    }
}

/// `rest` follows a `$`.
fn is_all_arguments(rest: &str) -> bool {
    word(rest) == ALL_ARGUMENTS && !rest.starts_with("ARGUMENTS[")
}

fn word(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// What is filled in is not looked at again.
fn filled(skill: &Skill, args: &str) -> String {
    let by_spaces = || args.split_whitespace().map(String::from).collect();
    let words: Vec<String> = shlex::split(args).unwrap_or_else(by_spaces);
    let folder = skill.folder.as_ref().map(|folder| folder.to_string_lossy());
    let declares_arguments = !skill.argument_hint.is_empty() || !skill.arguments.is_empty();
    let at = |place: usize| words.get(place).map(String::as_str);
    let mut pieces = skill.instructions.split('$');
    let mut text = String::from(pieces.next().unwrap_or_default());
    let mut is_code = text.matches('`').count() % 2 == 1;
    for rest in pieces {
        let name = word(rest);
        let after = rest.split_at(name.len()).1;
        let replaced = if is_all_arguments(rest) {
            Some((args, after))
        } else if name == ALL_ARGUMENTS {
            let indexed = after.strip_prefix('[').and_then(|it| it.split_once(']'));
            indexed.and_then(|(place, after)| Some((at(place.parse().ok()?).unwrap_or(""), after)))
        } else if let Some(place) = skill.arguments.iter().position(|it| it == name) {
            Some((at(place).unwrap_or(""), after))
        } else if let Ok(place) = name.parse() {
            // In a script or a price, `$1` means something else.
            let is_price =
                after.strip_prefix(['.', ',']).is_some_and(|it| it.starts_with(char::is_numeric));
            at(place).filter(|_| !is_price && (declares_arguments || !is_code)).zip(Some(after))
        } else {
            folder.as_deref().zip(rest.strip_prefix("{CLAUDE_SKILL_DIR}"))
        };
        text.extend(<[&str; 2]>::from(replaced.unwrap_or(("$", rest))));
        is_code ^= rest.matches('`').count() % 2 == 1;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_go_where_the_skill_wants_them() {
        let given = |instructions: &str, args| {
            let (folder, arguments) = (Some("/s".into()), Vec::new());
            let it =
                Skill { instructions: instructions.into(), folder, arguments, ..Skill::default() };
            skill("s", &it, args).split_once("\n\n").unwrap().1.to_owned()
        };
        assert_eq!(given("Fix $ARGUMENTS.", Some("'a b' $0")), "Fix 'a b' $0.");
        assert_eq!(given("Fix $ARGUMENTS.", None), "Fix .");
        assert_eq!(given("Run ${CLAUDE_SKILL_DIR}/x $HOME $", None), "Run /s/x $HOME $");
        assert_eq!(
            given(
                "From $0 to $ARGUMENTS[1], not $2, for $1.50: `awk '{print $1}'`",
                Some("'a b' c")
            ),
            "From a b to c, not $2, for $1.50: `awk '{print $1}'`\n\nApply it to this: 'a b' c"
        );
        let arguments = vec!["bird".into(), "leg".into()];
        let named =
            Skill { instructions: "$leg, $bird, `$0`".into(), arguments, ..Skill::default() };
        assert_eq!(filled(&named, "o'wl left"), "left, o'wl, `o'wl`");
    }
}
