"""The jobs that scan other content: commits, pages, URLs and mail."""
