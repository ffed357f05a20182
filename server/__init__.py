"""The HTTP and WebSocket server, and the pages. It parses requests, calls `lid` and reports."""
