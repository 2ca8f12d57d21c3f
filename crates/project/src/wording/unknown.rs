//! The answer to a name that does not exist.

use volery_spec::text;

pub fn unknown<'a>(what: &str, name: &str, valid: impl Iterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.collect();
    let guess =
        text::nearest(name, valid.iter().copied()).map(|guess| format!(" Did you mean `{guess}`?"));
    let list = if valid.is_empty() {
        "The configuration has none".into()
    } else {
        format!("There are: {}", valid.join(", "))
    };
    format!(
        "there is no {what} `{}`.{} {list}",
        text::one_line(name, 80),
        guess.unwrap_or_default()
    )
}
