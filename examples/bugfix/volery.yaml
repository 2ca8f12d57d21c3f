strategies:
  bugfix:
    description: Claude Code fixes a bug, and Codex reviews the fix
    intent: Find the cause, prove it with a failing test, and make the smallest fix.
    recommended_team:
      coordinator: { position: coordinator, role: coordinator, agent: claude-code }
      fixer: { position: worker, role: debugger, agent: claude-code }
      reviewer: { position: reviewer, role: reviewer, agent: codex }
    guardrails:
      - Never weaken or skip a test.
      - If the reviewer's verdict is request_changes, give its findings to a new worker, and have that reviewed too.
    success_criteria:
      - A new test fails without the fix, and passes with it.
    checks:
      # Put your own test command here. Volery runs it in the sandbox, with no network.
      - python3 -m pytest
    autonomy:
      require_reviewer: true

permissions:
  # The coordinator works in your checkout, where any other command asks you.
  allow:
    - { command: ls }
    - { command: cat }
    - { command: head }
    - { command: grep }
  deny:
    - { command: git push }

# A new worktree has none of your ignored files. This gives it a Python environment of its own,
# which the check then names: `.venv/bin/python -m pytest`.
# worktree:
#   setup: python3 -m venv .venv && .venv/bin/pip install -q -e . pytest

limits:
  usd: 5
