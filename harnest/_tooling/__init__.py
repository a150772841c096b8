"""What the command line, Studio and `harnest.testing` share."""
