"""What a value is: a file for each method, and their `registry`."""
