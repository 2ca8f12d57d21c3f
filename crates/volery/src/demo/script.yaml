# Each role's replies, in order. `expect` checks what the real tools and Volery said.
fixer:
  - delay_ms: 400
    calls:
      - { tool: file.read, args: { path: leap.sh } }
      - { tool: file.read, args: { path: test.sh } }
      - &read_changelog { tool: file.read, args: { path: CHANGELOG.md } }
  # This is the mistake that the check finds.
  - expect: year % 100
    delay_ms: 600
    text: The rule for centuries is what shuts 2000 out, so I will drop it.
    calls:
      - tool: file.patch
        args:
          operations:
            - { op: update, path: leap.sh, search: " && [ $((year % 100)) -ne 0 ]", replace: "" }
            - { op: update, path: test.sh, search: "1900:no", replace: "1900:no 2000:yes" }
            - op: update
              path: CHANGELOG.md
              search: "- Add leap.sh."
              replace: "- Add leap.sh.\n- Count 2000 as a leap year."
  - calls:
      - { tool: report_task_event, args: { type: completed, message: 2000 is now a leap year. } }
  - expect: "FAIL 1900: expected no, got yes"
    delay_ms: 800
    text: That let 1900 in. A century is a leap year only if it divides by 400.
    calls:
      - { tool: file.read, args: { path: leap.sh } }
  - calls:
      - tool: file.patch
        args:
          operations:
            - op: update
              path: leap.sh
              search: "; then"
              replace: " && [ $((year % 100)) -ne 0 ] || [ $((year % 400)) -eq 0 ]; then"
      - { tool: shell.exec, args: { command: sh test.sh } }
  - &fixed
    expect: "tests: 4 passed, 0 failed"
    calls:
      - tool: report_task_event
        args: { type: completed, message: A century is now a leap year if it divides by 400. }
  # The fixer and the writer both add to the changelog. Only the one that lands second gets this far.
  - &look
    expect: CHANGELOG.md
    delay_ms: 600
    calls: [*read_changelog]
  - &resolve
    expect: "<<<<<<<"
    delay_ms: 600
    text: Both lines belong in the changelog.
    calls:
      - tool: file.write
        args:
          path: CHANGELOG.md
          content: |
            # Changelog

            - Add leap.sh.
            - Add a README.
            - Count 2000 as a leap year.
      - { tool: shell.exec, args: { command: sh test.sh } }
  - *fixed

writer:
  - delay_ms: 400
    calls: [*read_changelog]
  - delay_ms: 1000
    calls:
      - tool: file.write
        args:
          path: README.md
          content: |
            # Leap years

            `sh leap.sh 2024` prints `yes` for a leap year, and otherwise `no`.
      - tool: file.patch
        args:
          operations:
            - op: update
              path: CHANGELOG.md
              search: "- Add leap.sh."
              replace: "- Add leap.sh.\n- Add a README."
  - &written
    calls:
      - { tool: report_task_event, args: { type: completed, message: The README shows how to call it. } }
  - *look
  - *resolve
  - *written

builder:
  - delay_ms: 600
    calls:
      - tool: file.write
        args:
          path: days.sh
          content: |
            # Prints the number of days in the year given.
            if [ "$(sh leap.sh "$1")" = yes ]; then echo 366; else echo 365; fi
      - { tool: shell.exec, args: { command: sh days.sh 2000 } }
  # This holds only once the fixer's work has landed.
  - expect: "366"
    delay_ms: 400
    calls:
      - { tool: report_task_event, args: { type: completed, message: It asks leap.sh for the extra day. } }
