# Runs one command, which has the container to itself, and then ends all that it left. Only the
# shell's own builtins are sure to exist.
#
# The first line of input is the job: code that sets the variables and becomes the command. So none
# of it shows in the engine's records. The last line on stderr starts with $1 and says how it ended.
mark=$1
exec 3>&1 4>&2 2>/dev/null
trap : HUP INT QUIT TERM
status=unknown signalled=0 background=0
trap 'printf "%s %s %s %s\n" "$mark" "$status" "$signalled" "$background" >&4' EXIT

temp=/tmp/$mark
mkdir -m 700 "$temp" || temp=/tmp

# `$?` is the same for `exit 137` and for KILL, but a shell remarks on the second.
said=$(
  exec 2>&1
  trap : HUP INT QUIT TERM
  (
    exec >&3 2>&4 3>&- 4>&-
    export SHELL="$(command -v bash || command -v sh)" TMPDIR="$temp" LANG="${LANG:-C.UTF-8}"
    exec $(command -v setsid) sh -c 'IFS= read -r volery_job && eval "$volery_job"' sh "$SHELL" '
'
  )
  echo "=$?"
)
status=${said##*=}
case $said in ?*=*) [ "$status" -gt 128 ] && signalled=1 ;; esac

# Waits up to $1 hundredths of a second until only this shell and the keeper's two are left.
alone() {
  patience=$1 end=
  while set -- /proc/[0-9]*; [ $# -gt 3 ]; do
    read -r now _ </proc/uptime
    now=${now%.*}${now#*.}
    [ "$now" -lt "${end:=$((now + patience))}" ] || return
    sleep 0.01
  done
}
alone 10 || { background=1; kill -TERM -1; alone 200; } || { kill -KILL -1; alone 500; }
[ "$temp" = /tmp ] || rm -rf "$temp" || { chmod -R u+rwx "$temp"; rm -rf "$temp"; }
