name: volery-demo
task: |
  The tests in test.sh fail. Find the bug, fix it, and have the fix checked.

backend:
  runner:
    model: scripted
    models:
      providers:
        script: { type: script, script: @import(script.yaml) }
      presets:
        scripted: { provider: script, model: scripted }

tools:
  toolpacks: [core, shell]

# The folder is the demo's own, so changes to it need no approval.
permissions:
  ask: []

agents:
  pm:
    role: project manager
    prompt: Hand out the work, and submit a report once the tester has confirmed the fix.
    tools: [messages.send, coordination.wait_for_signal, completion.submit]
  developer:
    prompt: Fix what the tester finds, with the smallest change that is right.
    workspace: project
    tools: [messages.send, file.*]
  tester:
    prompt: Run the tests, and report exactly what you see.
    workspace: project
    tools: [messages.send, shell.exec]
