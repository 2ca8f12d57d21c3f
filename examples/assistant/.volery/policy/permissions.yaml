# Reading and searching run freely. Any other write or command asks you first.
allow:
  # A rule is a prefix, and Git has options that write or read any file. So these end the options.
  - { command: git diff-index -p HEAD -- }
  - { command: git log --oneline --decorate -n 200 -- }
  - { command: git show --end-of-options }
  - { command: git status }
  - { path: ./CHANGELOG.md }
  # Your test command, which runs whatever the tests hold:
  # - { command: cargo test }

deny:
  # Only the one at the top: a denied file is hidden from your tests and from Git too.
  # Other secret files, such as private keys, ask before they are read.
  - { path: ./.env }
  - { command: git push }
