"""Small things that every package needs: errors, the clock, files and processes."""
