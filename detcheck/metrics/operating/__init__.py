"""What a detector does at the score threshold at which it is used."""
