# Two custom toolpacks. `review` has runner tools, controller support, entries and a scheduler hook;
# `words` has an executable tool. They need node and python3.
#
#   volery run examples/toolpacks/team.yaml
name: toolpacks
task: Have the reviewer draft a note on herons, with a TODO for each gap, and review it. Report the findings.

backend:
  runner:
    model: ${MODEL:-anthropic/claude-sonnet-5-5}

tools:
  toolpacks:
    - core
    - path: review
    - path: words

agents:
  lead:
    prompt: Ask the reviewer, then wait. Its findings reach you as a signal.
    tools: [messages.send, coordination.wait_for_signal, completion.submit]
  reviewer:
    prompt: File each finding, then wait without telling anyone.
    tools: [review.*, words.count, file.*, messages.send, coordination.wait_for_signal]
