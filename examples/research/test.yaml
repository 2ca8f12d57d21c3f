# The same team with a scripted model: a test that needs no key and costs nothing.
#
#   volery run test.yaml --new
extends: @import(team.yaml)
name: research-test

backend:
  runner:
    model: scripted
    models:
      providers:
        script: { type: script, script: @import(replies.yaml) }
      presets:
        scripted: { provider: script, model: scripted }
