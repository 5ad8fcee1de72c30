"""Miss rates and errors of one class in crowded scenes. For each of these numbers, lower is better."""
