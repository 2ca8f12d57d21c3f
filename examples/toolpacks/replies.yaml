lead:
  - calls:
      - { tool: messages.send, args: { recipient: reviewer, body: Draft the note and review it. } }
      - { tool: coordination.wait_for_signal }
  - expect: Nesting is missing
    calls:
      - { tool: completion.submit, args: { report: "# Report\n\nThe note must say where herons nest." } }

reviewer:
  - calls:
      - { tool: file.write, args: { path: note.md, content: "Herons eat fish.\nTODO nesting\n" } }
      - { tool: words.count, args: { path: note.md } }
  - expect: 5 words
    calls:
      - { tool: review.scan, args: { path: note.md } }
  - expect: "2: TODO nesting"
    calls:
      - { tool: review.file, args: { text: Nesting is missing., severity: major } }
  - expect: Filed as finding 1
    text: Done.
