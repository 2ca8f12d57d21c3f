# journal.sql is this team's journal as the code of release 0.2.0 wrote it. A chat has a tool allowed
# for the whole chat. A team's worker completed with no report, and its reviewer gave no verdict. The
# work for one Feishu chat failed, that for a second began with a hand-over and waits for an approval,
# and the first has written again. The configuration holds literal `env` values.
# Neither file may change: they stand for the state that users already have.
name: team
task: Count the birds.
agents:
  pm:
    tools: [messages.send, coordination.wait_for_signal, completion.submit, write_todos]
    env: { SEASON: migration, DB_PASSWORD: dummy-wren-7391 }
  guide: { tools: [write_todos] }
  counter: { tools: [] }
  checker: { tools: [] }
permissions: { ask: [write_todos] }
platforms:
  - { id: chat, kind: feishu, domain: "http://127.0.0.1:39471" }
backend:
  runner:
    model: script/any
    models:
      providers:
        script:
          type: script
          script:
            pm:
              - expect: Any owls?
                calls: [{ tool: write_todos, args: { todos: [{ content: Owls, status: in_progress }] } }]
              - calls:
                  - { tool: messages.send, args: { recipient: user, body: No owls. } }
                  - { tool: coordination.wait_for_signal, args: {} }
              - expect: Well?
                calls: [{ tool: completion.submit, args: { report: Seven herons. } }]
            guide:
              - calls: [{ tool: write_todos, args: { todos: [{ content: Look, status: in_progress }] } }]
              - text: I am looking.
              - calls: [{ tool: write_todos, args: { todos: [{ content: Look, status: completed }] } }]
              - text: I have looked.
            counter:
              - text: Herons wade.
            checker:
              - calls: [{ tool: report_task_event, args: { type: completed, message: It holds up. } }]
