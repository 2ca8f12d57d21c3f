//! Runs a program in a terminal pane that outlives the host.
