into: night
tasks:
  centuries:
    role: fixer
    objective: Count 2000 as a leap year.
  readme:
    role: writer
    objective: Explain leap.sh in a README.
  days:
    role: builder
    after: [centuries]
    objective: Add days.sh, for the length of a year.
