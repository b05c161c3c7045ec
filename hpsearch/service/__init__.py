"""`hpsearch serve`: a queue of studies, their trials' leases, an API and a web page."""
