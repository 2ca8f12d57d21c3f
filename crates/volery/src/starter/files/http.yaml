# Enables request_get, and a tool for each other method: post, put, delete.
methods: [get]
timeout: 30s
# base_url: https://api.example.com
# headers:    # sent only to the host of base_url
#   Authorization: Bearer ${EXAMPLE_TOKEN}
