# Enables wikipedia_search.
language: en
top_k: 3
