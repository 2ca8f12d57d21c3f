#!/bin/sh
# Stands in for herdr: the commands of its CLI reference that Volery uses, carried out by tmux.
set -eu
case "$1 $2" in
  "session stop") exec tmux -S "${0%/*}/$3" kill-server ;;
  "session attach") exec tmux -S "${0%/*}/$3" attach ;;
  --session\ *) socket="${0%/*}/$2" && shift 2 ;;
  *) exit 2 ;;
esac
case "$1 ${2-} ${3-}" in
  "server  ") exec tmux -S "$socket" -f /dev/null -D ;;
  "workspace create --cwd")
    tmux -N -S "$socket" new-session -d -c "$4"
    echo '{"id":"cli","result":{"root_pane":{"pane_id":"w1:p1"}}}' ;;
  "pane run w1:p1") tmux -S "$socket" send-keys -l "$4" \; send-keys Enter ;;
  *) exit 2 ;;
esac
