"""The things that a study can tune, and what one trial of each computes."""
