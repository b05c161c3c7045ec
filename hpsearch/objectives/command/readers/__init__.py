"""Reading the scores of a program that was not written for hpsearch."""
