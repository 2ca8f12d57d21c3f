name: research
task: |
  Answer the user's question in a report of at most one page.
  Keep what the sources say apart from what you infer, and give each source's URL.

backend:
  runner:
    model: ${MODEL:-anthropic/claude-sonnet-5-5}

limits:
  usd: 3

tools:
  web_search:
    provider: ${SEARCH_PROVIDER:-duckduckgo}
    base_url: ${SEARCH_URL}
  # Private addresses are refused, but for this one.
  allow_hosts: ["${INTRANET_HOST}"]

communication:
  coordinator_agent: lead
  restrict_non_coordinator_to_coordinator: true

agents:
  lead:
    role: editor
    prompt: @import(prompts/lead.md)
    tools: [messages.send, coordination.wait_for_signal, completion.submit, file.read]
  researcher:
    count: 2
    prompt: @import(prompts/researcher.md)
    tools: [messages.send, coordination.wait_for_signal, web_search, web.fetch, file.*]
