# Prints "yes" if the year given is a leap year, else "no".
year=$1
if [ $((year % 4)) -eq 0 ] && [ $((year % 100)) -ne 0 ]; then
  echo yes
else
  echo no
fi
