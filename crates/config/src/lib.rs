//! Files to one validated spec.
