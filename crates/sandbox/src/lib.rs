//! Runs a command with limited rights.
