# Defaults for `volery task` and `volery team`. `volery check` validates this file.

project:
  {id}

# What a task gets when neither its request nor its role says.
submit:
{submit}
  timeout_ms: 1800000    # 30 minutes
  priority: normal

teams:
  # The role of a team's task that has a position and names no role.
  roles:
{roles}
  wait:
    timeout_ms: 300000
  cleanup: keep-team

# A CLI works in the sandbox. With `prompt` it asks before it changes your checkout, and with
# `bypass` it never asks.
adapters:
{adapters}
