"""The causes of a failure. Nothing here can change a verdict."""
