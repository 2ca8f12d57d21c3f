# The same team with a scripted model, which needs no key.
#
#   volery run examples/toolpacks/test.yaml --new
#   volery toolpack call review review.findings -p toolpacks-test
extends: @import(team.yaml)
name: toolpacks-test

backend:
  runner:
    model: scripted
    models:
      providers:
        script: { type: script, script: @import(replies.yaml) }
      presets:
        scripted: { provider: script, model: scripted }
