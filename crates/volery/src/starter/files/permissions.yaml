# Reading and searching run freely. Writes, commands and MCP tools ask you first.
# `ask` rules for a path, host or command add to that, and `ask` beats `allow`.

# Calls that run without asking. A command may go on with any options, and those of `git diff`
# and `git log` can write files. After `--` there are none.
allow:
  # - {tool: shell.exec, command: git status}
  # - {tool: shell.exec, command: git log --oneline --}
  # - {tool: file.*, path: docs/**}

# Calls that no agent may make.
deny:
  # - {path: .env}
  # - {tool: shell.exec, command: git push}
