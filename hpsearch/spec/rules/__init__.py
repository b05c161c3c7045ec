"""The rules of `require`: reading them, working them out, and finding settings that meet them."""
