"""From a file as people save it to clean columns of numbers and labels."""
