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
      - If the reviewer asks for changes, give them to a new worker, and have that reviewed too.
    success_criteria:
      - A new test fails without the fix, and passes with it.
    checks:
      # Put your own test command here. Volery runs it in the sandbox, with no network.
      - &tests python3 -m pytest
    autonomy:
      require_reviewer: true

permissions:
  # The CLIs run these without asking, with your rights. The tests are code that they wrote, and
  # the others can read any file of yours: delete a rule to be asked each time.
  allow:
    - { command: *tests, unsandboxed: true }
    # Codex reads by running commands.
    - { command: git status, unsandboxed: true }
    - { command: git diff, unsandboxed: true }
    - { command: git log, unsandboxed: true }
    - { command: git show, unsandboxed: true }
    - { command: ls, unsandboxed: true }
    - { command: cat, unsandboxed: true }
    - { command: rg, unsandboxed: true }
    - { command: sed -n, unsandboxed: true }
  deny:
    - { command: git push }

# A new worktree has none of your ignored files. This makes them:
# worktree:
#   setup: ln -s "$VOLERY_ROOT/.venv" .venv

limits:
  usd: 5
