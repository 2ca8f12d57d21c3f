# Every setting for tasks, teams, coding CLIs and hooks. All are optional.
# Copy this file to `volery.yaml` at the root of your repository, delete what you do not need, and
# run `volery check`. As it stands, every CLI asks before it changes your checkout.

project:
  # ASCII letters, digits, `.`, `_` and `-`. The project's name is this plus a hash of its folder,
  # so two checkouts never share state.
  id: my-project
  # For people to read.
  name: My project

# A task is done, and its work lands, only if these pass. They run in the sandbox, at the project's
# root. No task starts while one fails, so put your own commands here, or delete this.
checks:
  - make test

# What a task gets when neither its request nor its role says.
# A task that takes its role or agent from here asks before it acts, whatever `adapters` says.
submit:
  # A profile or an agent. `auto` chooses by the words of the objective.
  role: worker
  # claude-code, codex, gemini, opencode, antigravity, pi, a key of `adapters`, or `builtin` for
  # Volery's own model loop. A role's own `agent_kind` beats this.
  agent: claude-code
  # Only for tasks on that agent. A CLI is given it unchecked.
  model: sonnet
  # Unwritten: no limit.
  timeout_ms: 1800000
  # low, normal or high. Decides which queued task starts first.
  priority: normal
  # Refuses whatever would wait for you, and lists it in the result.
  unattended: false

# Roles for tasks, merged field by field over the built-in ones and the profile files. An entry
# takes every key of an agent.
profiles:
  # A built-in role, moved to another CLI. It keeps its instructions, and loses its model.
  reviewer:
    agent_kind: codex
  # A new role needs a description.
  translator:
    description: Translates the documentation
    agent_kind: gemini
    tags: [docs, languages]
    prompt: Translate the pages that you are given. Leave code and links as they are.
    adapter_options:
      # `headless` (also called `batch`), or `interactive` for a terminal pane.
      mode: headless
      # `true` lets the CLI act without asking. No other option does.
      dangerously_skip_permissions: false
      # Only gemini: default, plan, auto_edit or yolo. The last two need bypass as well.
      approval_mode: default
      # Only antigravity: turns its own sandbox on.
      # sandbox: true
      # Closes the task's pane once the task has reported its end.
      cleanup_on_terminal_report: true

# A coding CLI can also be a standing member of the team that `volery run` starts.
agents:
  builder:
    agent_kind: claude-code
    # Optional for a CLI.
    model: sonnet
    # private, project, or worktree for a Git branch of its own.
    workspace: worktree
    prompt: Make the changes that you are asked for, and test them.
    # A CLI brings its own file and shell tools, and can hold these, `plan.*` and `schedule.*`. With
    # neither `messages.send` nor `completion.submit`, its final text is its answer.
    tools: [messages.send, coordination.wait_for_signal, completion.submit]

# Coding CLIs, by `agent_kind`. The six known ones work without an entry.
adapters:
  claude-code:
    # `prompt` asks before it acts. `bypass` never asks.
    permissions: prompt
    # With `false`, it runs outside the sandbox, with your rights.
    sandbox: true
    # The program, if it has another name: a name on PATH, or a path from this file.
    command: claude
  # Any other CLI needs `protocol` and `command`.
  my-agent:
    # `acp` for the Agent Client Protocol, or `command` for a program that reads its prompt on
    # stdin and prints its result.
    protocol: acp
    command: my-agent
    # These go before Volery's own arguments.
    args: [--acp]
    # Placeholders here are filled in at each launch, and their values are never stored.
    env:
      MY_AGENT_TOKEN: ${MY_AGENT_TOKEN}

# With this section, tasks run in terminal panes that you can attach to. Without it, they run
# headless. `multiplexer: tmux` is the short form.
# multiplexer:
#   backend: tmux    # or zellij, herdr
#   strict: false    # `true` fails a task if the back end is missing; `false` falls back to tmux

worktree:
  # One command or a list. They prepare the ignored files of each new worktree, outside the sandbox.
  setup:
    - if [ -f package-lock.json ]; then npm ci; fi

teams:
  # The role of a team's task that has a position and names no role.
  roles:
    coordinator: coordinator
    worker: worker
    reviewer: reviewer
    finisher: pr-finisher
    observer: scout
  wait:
    # How long a wait for a team lasts.
    timeout_ms: 300000
    # Accepted, and has no effect: a wait returns as soon as something happens.
    # poll_interval_ms: 2000
  # Or delete-empty-team, to remove a team once a cleanup has removed all its tasks.
  cleanup: keep-team

# Missions for teams. Starting one starts its coordinator, who is told all this.
strategies:
  bugfix:
    # Only for `volery strategy list`.
    description: Fix a bug, with a test and a review
    intent: Find the cause, prove it with a failing test, and make the smallest fix.
    # The slot named `coordinator` is started. The others are advice to it.
    recommended_team:
      coordinator:
        # coordinator, worker, reviewer, finisher or observer.
        position: coordinator
        role: coordinator
      fixer:
        position: worker
        role: debugger
        # These two beat the role's.
        agent: claude-code
        model: opus
        objective: Reproduce the bug in a test, then fix it.
        # As in a profile, but a slot cannot bypass permissions.
        adapter_options: {mode: headless}
      reviewer:
        position: reviewer
        role: reviewer
    # Advice in the coordinator's prompt.
    guardrails:
      - Change no public interface.
    success_criteria:
      - The new test fails without the fix.
    # Volery runs these in the sandbox when the coordinator reports completion. A failure goes back
    # to the coordinator.
    checks:
      - git diff --check
    autonomy:
      # Advice in the coordinator's prompt.
      allow_additional_workers: true
      allow_parallel_reviewers: false
      # Enforced: the team is not complete until a reviewer has finished after its last worker.
      require_reviewer: true
      # Enforced: `true` lets the team complete although a check fails.
      allow_skip_checks: false

# Commands that /bin/sh runs outside the sandbox. They never block or change a task, and what they print
# goes to `hooks.log` in the state folder. Values reach them only as environment variables: put
# those in double quotes. Volery substitutes nothing in a command.
hooks:
  on_task_start:
    command: echo "$VOLERY_TASK_ID started on $VOLERY_AGENT_KIND"
    # In seconds, 30 by default. Then the hook gets SIGTERM.
    timeout: 10
  # The hooks of a list run at the same time.
  on_task_complete:
    - command: echo "$VOLERY_TASK_ID took $VOLERY_DURATION_MS ms"
    - command: printf '%s\n' "$VOLERY_SUMMARY"
  on_task_fail:
    command: echo "$VOLERY_TASK_ID failed"
  on_task_cancel:
    command: echo "$VOLERY_TASK_ID was cancelled"
  on_task_timeout:
    command: echo "$VOLERY_TASK_ID timed out"
  on_task_block:
    command: echo "$VOLERY_TASK_ID is blocked"
  on_team_start:
    command: echo "$VOLERY_TEAM_ID started $VOLERY_STRATEGY"
  on_team_complete:
    command: echo "$VOLERY_TEAM_ID ended as $VOLERY_STATUS"
  # The project needs a person, as for an approval or at a limit.
  on_attention:
    command: echo "$VOLERY_PROJECT needs you ($VOLERY_REASON)"
    # On a Linux desktop:
    # command: notify-send -- "$VOLERY_PROJECT needs you" "$VOLERY_SUMMARY"

# What `volery tui` shows: this `project`, or with `path`, every project in the repository.
tui:
  scope: project
