# Each agent's replies, in order. `expect` checks what the real tools returned.
pm:
  - delay_ms: 500
    calls:
      - tool: messages.send
        args: { recipient: tester, body: "Run test.sh, and tell the developer what fails." }
      - tool: coordination.wait_for_signal
  - expect: All 4 tests pass
    delay_ms: 600
    calls:
      - tool: completion.submit
        args:
          report: |
            # Leap years fixed

            `leap.sh` took every century year for a common year, so 2000 was wrong.
            It now counts years that divide by 400 as leap years.

            Tests: 1 of 4 failed before the change, and all 4 pass after it.

tester:
  - delay_ms: 400
    calls:
      - { tool: shell.exec, args: { command: sh test.sh } }
  - expect: "FAIL 2000: expected yes, got no"
    delay_ms: 500
    calls:
      - tool: messages.send
        args: { recipient: developer, body: "One test fails: leap.sh says that 2000 is not a leap year." }
  - {}
  - delay_ms: 400
    calls:
      - { tool: shell.exec, args: { command: sh test.sh } }
  - expect: "tests: 4 passed, 0 failed"
    delay_ms: 400
    calls:
      - tool: messages.send
        args: { recipient: pm, body: "All 4 tests pass with the developer's fix." }
  - {}

developer:
  - delay_ms: 400
    calls:
      - { tool: file.read, args: { path: leap.sh } }
  - expect: year % 100
    delay_ms: 800
    text: Century years are all ruled out, but those that divide by 400 are leap years.
    calls:
      - tool: file.patch
        args:
          operations:
            - op: update
              path: leap.sh
              search: "-ne 0 ]; then"
              replace: "-ne 0 ] || [ $((year % 400)) -eq 0 ]; then"
  - delay_ms: 400
    calls:
      - tool: messages.send
        args: { recipient: tester, body: "I added the 400-year rule. Please run the tests again." }
  - {}
