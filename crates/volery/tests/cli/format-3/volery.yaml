# journal.sql is this team's journal in format 3: a message came with an idempotency key, others wait
# in the outbox, a team's task has ended, a plan and a schedule are open, and so is an approval.
# Neither file may change: they stand for the state that users already have.
name: team
task: Count the birds.
agents:
  pm: { tools: [messages.send, coordination.wait_for_signal, completion.submit] }
  counter: { tools: [messages.send, coordination.wait_for_signal, write_todos] }
tools: { toolpacks: [core, plan, scheduler] }
channels: ["#birds"]
permissions: { ask: [write_todos] }
platforms:
  - { id: chat, kind: feishu, domain: "http://127.0.0.1:9", outbound: { default_receive_id: oc_birds } }
backend:
  runner:
    model: priced
    models:
      presets:
        priced: { provider: script, model: priced, price: { input: 1.1, output: 2.3 } }
        unpriced: { provider: helper, model: unpriced }
      providers:
        helper:
          type: script
          script:
            counter:
              - { text: Herons wade., usage: { input: 70, output: 7 } }
        script:
          type: script
          script:
            pm:
              - calls:
                  - { tool: messages.send, args: { recipient: user, body: We begin. } }
                  - { tool: messages.send, args: { channel: "#birds", body: Count the 鷺. } }
                  - { tool: coordination.wait_for_signal, args: {} }
                usage: { input: 1000, output: 50 }
              - expect: Seven in all.
                calls: [{ tool: completion.submit, args: { report: Seven herons. } }]
            counter:
              - calls: [{ tool: write_todos, args: { todos: [{ content: Count, status: in_progress }] } }]
                usage: { input: 333, output: 11 }
                delay_ms: 1100
              - calls:
                  - { tool: messages.send, args: { recipient: pm, body: Seven in all. } }
                  - { tool: coordination.wait_for_signal, args: { notifyPm: false } }
