"""Web pages, from files, WARC archives, tables and URLs. Nothing on a page is executed or loaded."""
