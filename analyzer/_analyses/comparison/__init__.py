"""Compares programs: how two differ, and which of many are alike."""
