//! Git worktrees for agents.
