"""What a value is: the methods, and their weights on the layers."""
