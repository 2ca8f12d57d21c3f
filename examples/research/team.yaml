# A lead splits a question between two researchers, and submits a report with sources.
#
#   volery run examples/research/team.yaml -m "How does SQLite's write-ahead log survive a power cut?"
extends: @import(../models.yaml)
name: research
task: |
  Answer the user's question in a report of at most one page.
  Keep what the sources say apart from what you infer, and give each source's URL.

communication:
  coordinator_agent: lead
  restrict_non_coordinator_to_coordinator: true

agents:
  lead:
    role: editor
    prompt: @import(prompts/lead.md)
    tools: [messages.send, coordination.wait_for_signal, completion.submit, file.read]
  researcher:
    count: 2
    prompt: @import(prompts/researcher.md)
    tools: [messages.send, coordination.wait_for_signal, web.fetch, file.*]
