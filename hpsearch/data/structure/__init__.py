"""Finding the copies, entities and time axis that a table's splits must respect."""
