# A model server. Agents name its models as {provider}/<id>.
type: {type}
base_url: {base_url}
{api_key}

# Once models are listed, agents can name only those.
# models:
#   - id: {id}
#     context_window: 131072
#     price: {input: 0.5, output: 2}    # US dollars per million tokens
#     reasoning:                        # each tier's fields for the request
#       off: {reasoning_effort: none}
#       high: {reasoning_effort: high}
#     reasoning_default: off
