"""`hpsearch check`: what can be learnt about a study before it runs."""
