//! Reads what older journals hold only as text.

/// The exit code of a call whose `tool.completed` event has no `exit_code`. Such a journal has it
/// only in the last line of the output that the model was given.
pub(super) fn exit_code(output: &str) -> Option<i32> {
    let last_line = output.trim_end().lines().next_back()?;
    last_line.strip_prefix("[exit code ")?.strip_suffix(']')?.parse().ok()
}
