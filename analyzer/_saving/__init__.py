"""Applies an edit to its source file, and puts the written files in place."""
