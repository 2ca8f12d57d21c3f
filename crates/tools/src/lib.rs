//! The file, shell and web tools.
