# A container's first process. It runs as another user than commands do, so they cannot touch it.
# Each line of input asks how many processes there are and how many have run out of memory. The
# input ends when the host lets go or dies, and the container with it.
#
# The loop is a subshell because a shell reaps orphans only while it waits.
(
  while read -r _; do
    starved=0
    for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
      [ -r $file ] || continue
      while read -r name count; do
        [ "$name" = oom_kill ] && starved=$count
      done <$file
    done
    set -- /proc/[0-9]*
    echo "$# $starved"
  done
)
exit 0
