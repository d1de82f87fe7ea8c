"""The self-contained HTML pages, with their templates and charts."""
