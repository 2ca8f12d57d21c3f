name: digest
task: @import(sources.md)

backend:
  runner:
    model: ${MODEL:-anthropic/claude-sonnet-5-5}

limits:
  usd: 2

tools:
  toolpacks: [core, web, scheduler]
  # Private addresses are refused, but for this one.
  allow_hosts: ["${INTRANET_HOST}"]

agents:
  editor:
    prompt: @import(editor.md)
    # With no tool to send or submit with, its text is its answer. `schedule.list` tells it the date.
    tools: [web.fetch, file.read, file.write, schedule.list]
    # Its memory is seen.md, so its conversation can stay short, and cheap.
    summarize_at: 40000
