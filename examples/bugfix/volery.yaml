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
      - Read with ls, cat, head and grep. Any other command waits for a person.
      - If the reviewer's verdict is request_changes, give its findings to a new worker, and have that reviewed too.
    success_criteria:
      - A new test fails without the fix, and passes with it.
    checks:
      # Put your own test command here. Volery runs it in the sandbox, with no network.
      - python3 -m pytest
    autonomy:
      require_reviewer: true

permissions:
  # The CLIs run these without asking, outside the sandbox. They can read any file of yours, but
  # have no option that writes or runs anything. `git`, `sed` and `rg` do, so they are not here.
  allow:
    - { command: ls, unsandboxed: true }
    - { command: cat, unsandboxed: true }
    - { command: head, unsandboxed: true }
    - { command: grep, unsandboxed: true }
    # The CLIs write the tests, so this would let them run anything with your rights:
    # - { command: python3 -m pytest, unsandboxed: true }
  deny:
    - { command: git push }

# A new worktree has none of your ignored files. This gives it a Python environment of its own,
# which the check then names: `.venv/bin/python -m pytest`.
# worktree:
#   setup: python3 -m venv .venv && .venv/bin/pip install -q -e . pytest

limits:
  usd: 5
