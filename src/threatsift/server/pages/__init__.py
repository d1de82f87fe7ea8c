"""The console's pages, one module for each kind. They are filled on the server, and their scripts call the API."""
