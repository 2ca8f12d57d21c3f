# Reading and searching run freely. Writes, commands and MCP tools ask you first.
# An `ask` list would replace that default, and `ask` beats `allow`.

# Calls that run without asking.
allow:
  # - {tool: shell.exec, command: git status}
  # - {tool: shell.exec, command: git diff}
  # - {tool: file.*, path: docs/**}

# Calls that no agent may make.
deny:
  # - {path: .env}
  # - {tool: shell.exec, command: git push}
