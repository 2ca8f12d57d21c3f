# A developer and a reviewer at work in your own repository. Copy this file to its root, then:
#
#   volery run team.yaml         # asks before each change and command
#   volery run team.yaml --yes   # does not, as long as they stay in the sandbox
task: |
  Make this repository's failing tests pass, without weakening any test.

backend:
  runner:
    model: ${MODEL:-openai/gpt-5.5}

tools:
  toolpacks: [core, shell]

agents:
  developer:
    workspace: project
    prompt: |
      Run the tests, find the cause of each failure, and make the smallest change that is right.
      When they pass, tell the reviewer what you changed and why, then wait.
    tools: [messages.send, coordination.wait_for_signal, file.*, shell.exec]
  reviewer:
    workspace: project
    prompt: |
      Read `git diff` and run the tests yourself. Send the developer whatever is wrong.
      When nothing is, submit a report of the causes, the changes and the test results.
    tools: [messages.send, coordination.wait_for_signal, completion.submit, file.read, shell.exec]
