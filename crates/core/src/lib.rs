//! State and an input give events and effects.
