"""Records eagerly run ops as a program."""
