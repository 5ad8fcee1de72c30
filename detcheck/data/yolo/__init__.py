"""YOLO data: a text file of boxes for each image, and a data.yaml or a list of class names."""
