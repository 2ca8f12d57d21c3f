# Gives the user a line in /etc/passwd, without which `whoami`, `ssh` and Java know no name or home.
# $1 is the user id and $2 the line. It runs as the image's root, with no capabilities.
[ -L /etc ] || [ -L /etc/passwd ] && exit
if [ -e /etc/passwd ]; then
  while IFS=: read -r name _ id _; do
    [ "$id" = "$1" ] && exit
  done </etc/passwd
  # The last line has no line break.
  [ -n "$name" ] && echo >>/etc/passwd
fi
printf '%s\n' "$2" >>/etc/passwd
