# Shared by the examples: any server that speaks OpenAI's Chat Completions protocol.
backend:
  runner:
    model: main
    models:
      providers:
        server:
          type: openai-compatible
          base_url: ${MODEL_URL:-https://api.openai.com/v1}
          # For a server that needs no key, any text will do.
          api_key: ${MODEL_KEY}
      presets:
        main:
          provider: server
          model: ${MODEL:-gpt-5.5}
