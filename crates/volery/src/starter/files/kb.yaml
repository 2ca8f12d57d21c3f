# With a folder of Markdown notes, enables kb_search and kb_index. Empty is off.
corpus_dir: {corpus}
# model: openai/text-embedding-3-small    # also search by meaning
