lead:
  - calls:
      - { tool: messages.send, args: { recipient: researcher-1, body: Find out what herons eat. } }
      - { tool: coordination.wait_for_signal }
  - expect: My notes are ready
    calls:
      - { tool: file.read, args: { path: /artifacts/researcher-1/notes.md } }
  - expect: Mostly fish
    calls:
      - { tool: completion.submit, args: { report: "# Report\n\nHerons mostly eat fish." } }

researcher:
  - calls:
      - { tool: file.write, args: { path: /artifacts/researcher-1/notes.md, content: Mostly fish. } }
      - { tool: messages.send, args: { recipient: user, body: Done. } }
  - expect: message only the coordinator
    calls:
      - { tool: coordination.wait_for_signal, args: { reason: My notes are ready. } }
