"""The links between forward and backward ops of a saved training program."""
