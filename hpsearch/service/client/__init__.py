"""The service from the outside: `Client`, and the commands that talk to a server."""
