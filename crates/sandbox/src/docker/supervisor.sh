# A container's first process, and the parent of each command. No signal from inside the container
# can kill or stop process 1, and every process ends with it. Only the shell's own builtins are
# sure to exist. $1 is a folder in memory.
#
# A call is two lines of input: a mark, the word `run` and the process that holds
# its input, if any; then code that becomes the command. So none of it shows in the engine's records.
# Both output streams then end with a line that starts with the byte 255 and the mark, which no
# command sees. A mark alone is answered at once. The input ends when Volery lets go or dies.
exec 3>&2 2>/dev/null 4<&0 5>"$1/remarks" 6<"$1/remarks"
rm -f "$1/sh" "$1/remarks"
# A shell handles this one itself, by leaving.
trap : INT
# As `sh -c`, bash would not remark on a signal.
[ -z "$BASH_VERSION" ] || set +o posix
line_break='
'

answer() {
  printf '\377%s %s\n' "$mark" "$*"
  printf '\377%s %s\n' "$mark" "$*" >&3
}

# With no process to spare, a failed fork would otherwise end this shell.
attempt() {
  command eval "$1"
}

has_company() {
  # It reaps orphans.
  jobs >/dev/null
  for process in /proc/[0-9]*; do
    case ${process#/proc/} in 1 | "$holder") ;; *) return 0 ;; esac
  done
  return 1
}

# Waits up to $1 hundredths of a second until nothing of the command is left.
alone() {
  end=
  while has_company; do
    read -r now _ </proc/uptime
    now=${now%.*}${now#*.}
    [ "$now" -lt "${end:=$((now + $1))}" ] || return
    attempt '(sleep 0.01)'
  done
}

# Ends the command if Volery goes. This shell cannot watch for that while it waits, and a command
# in the background would ignore INT.
look_out() {
  trap '' HUP TERM USR1 USR2
  read -r _ <&4
  # A moment in which a program such as Git removes its locks.
  kill -TERM -1
  attempt '(sleep 0.1)'
  while :; do kill -KILL -1; done
}

count_starved() {
  starved=0
  for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ -r $file ] || continue
    while read -r key count; do
      [ "$key" = oom_kill ] && starved=$count
    done <$file
  done
}

while read -r mark verb holder; do
  [ -n "$verb" ] || { answer; continue; }
  IFS= read -r job || break

  look_out >/dev/null 3>&- 5>&- 6>&- &
  lookout=$!

  # `$?` is the same for `exit 137` and for KILL, but a shell remarks on the second.
  exec 2>&5
  (
    exec </dev/null 2>&3 3>&- 4>&- 5>&- 6>&-
    export SHELL="$(command -v bash || command -v sh)" LANG="${LANG:-C.UTF-8}"
    eval "$job"
  )
  status=$?
  exec 2>/dev/null
  job= signalled=0 background=0 left=0
  while read -r remark <&6; do
    case $remark in *look_out*) ;; *) [ $status -gt 128 ] && signalled=1 ;; esac
  done

  kill -KILL $lookout $holder
  wait $lookout
  alone 10 || { background=1; kill -TERM -1; alone 200; } || { kill -KILL -1; alone 500; } || left=1
  # One that keeps forking can slip through a listing.
  kill -KILL -1
  count_starved
  answer $status $signalled $background $left $starved
done
exit 0
