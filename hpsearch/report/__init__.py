"""What people read: the terminal and the report."""
