"""The commands that work on local files, with no server."""
