program=leap.sh
passed=0
failed=0
for case in 2023:no 2024:yes 1900:no; do
  year=${case%:*}
  expected=${case#*:}
  got=$(sh "$program" "$year")
  if [ "$got" = "$expected" ]; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "FAIL $year: expected $expected, got $got"
  fi
done
echo "tests: $passed passed, $failed failed"
[ "$failed" -eq 0 ]
