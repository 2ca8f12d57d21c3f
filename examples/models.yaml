# Shared by the examples. Set the vendor's key variable, and MODEL for another model:
#
#   MODEL=anthropic/claude-sonnet-5-5   with ANTHROPIC_API_KEY
#   MODEL=ollama/qwen3                  with no key
#   MODEL=local/my-model                with MODEL_URL, for any Chat Completions server
backend:
  runner:
    model: ${MODEL:-openai/gpt-5.5}
    models:
      providers:
        local: { type: openai-compatible, base_url_env: MODEL_URL }
