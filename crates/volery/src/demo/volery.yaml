name: volery-demo

checks: [sh test.sh]

submit: { agent: builtin, model: scripted }

# A script's replies go by role, so each task has a role of its own.
profiles:
  fixer: { description: Fixes bugs }
  writer: { description: Writes documentation }
  builder: { description: Adds features }

backend:
  network: off
  runner:
    models:
      providers:
        script: { type: script, script: @import(script.yaml) }
      presets:
        scripted: { provider: script, model: scripted }
