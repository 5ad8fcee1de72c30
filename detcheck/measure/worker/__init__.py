"""What runs inside a worker, in the model's environment: only NumPy and Pillow are taken for granted."""
