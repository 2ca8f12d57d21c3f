# One agent with a sandboxed shell. It has no tool to speak with, so its text is its answer.
#
#   volery run examples/hello/team.yaml -m "How many primes are there below 1000?"
extends: @import(../models.yaml)
name: hello

tools:
  toolpacks: [core, shell]

agents:
  assistant:
    prompt: Answer briefly. Work things out with a command rather than in your head.
    tools: [shell.exec, file.*]
