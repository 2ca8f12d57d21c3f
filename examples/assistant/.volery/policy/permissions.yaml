# Reading and searching run freely. Any other write or command asks you first.
allow:
  - { command: git status }
  - { command: git diff }
  - { command: git log }
  - { command: git show }
  - { path: ./CHANGELOG.md }
  # Add your test command:
  # - { command: cargo test }

deny:
  - { path: .env }
  - { path: "*.pem" }
  - { command: git push }
