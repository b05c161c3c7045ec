"""The queue of studies, and the processes that run them."""
