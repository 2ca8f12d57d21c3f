# journal.sql is this team's journal in format 1, stopped at the scout's approval after one chat.
# Neither file may change: they stand for the state that users already have.
name: team
task: Count the birds.
agents:
  pm: { tools: [messages.send, coordination.wait_for_signal, completion.submit] }
  counter: { tools: [write_todos, task], subagents: [scout] }
  scout: { description: Looks., tools: [shell.exec] }
  guide: { tools: [ls] }
tools: { toolpacks: [core, shell] }
permissions: { ask: [{ command: echo }], deny: [{ command: rm }] }
scheduler:
  quiet_agent_monitor: { enabled: true, rules: [{ agent: guide, initial_delay_ms: 3153600000000 }] }
backend:
  runner:
    model: scripted
    models:
      presets:
        scripted: { provider: script, model: scripted, price: { input: 1, output: 2 } }
      providers:
        script:
          type: script
          script:
            guide:
              - text: Herons wade.
            pm:
              - calls:
                  - { tool: messages.send, args: { recipient: counter, body: Count the 鷺. } }
                  - { tool: coordination.wait_for_signal, args: {} }
                usage: { input: 1000, output: 50 }
              - expect: Seven in all.
                calls: [{ tool: completion.submit, args: { report: Seven herons. } }]
            counter:
              - calls:
                  - { tool: write_todos, args: { todos: [{ content: Count, status: in_progress }] } }
                  - { tool: task, args: { subagent_type: scout, description: Go and look. } }
              - { expect: I saw 7., text: Seven in all. }
            scout:
              - calls:
                  - { tool: shell.exec, args: { command: rm nest } }
                  - { tool: shell.exec, args: { command: echo 7 herons } }
              - { expect: 7 herons, text: I saw 7. }
