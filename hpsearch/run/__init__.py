"""One run of a study in its folder: a pilot if time is short, the search, the plan, the results."""
