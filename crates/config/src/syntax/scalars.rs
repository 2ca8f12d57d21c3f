//! What unquoted text means in YAML 1.2, where `off`, `yes` and `1:30` are text.

use serde_json::{Number, Value};

pub fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" => Some(true),
        "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Infinity and NaN are left out, since JSON cannot hold them.
pub fn number(text: &str) -> Option<Number> {
    let radix = |prefix, radix| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    let unsigned = text.parse::<u64>().ok().or_else(|| radix("0x", 16)).or_else(|| radix("0o", 8));
    unsigned
        .map(Number::from)
        .or_else(|| text.parse::<i64>().ok().map(Number::from))
        .or_else(|| Number::from_f64(text.parse().ok()?))
}

pub fn value(text: &str) -> Value {
    if is_null(text) {
        return Value::Null;
    }
    let typed = boolean(text).map(Value::Bool).or_else(|| number(text).map(Value::Number));
    typed.unwrap_or_else(|| text.into())
}
