"""What is trained beside the search: a plan of tasks, one executor and one deadline."""
