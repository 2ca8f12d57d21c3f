# Enables duckduckgo_search.
provider: duckduckgo    # or searxng, with a base_url
max_results: 10
