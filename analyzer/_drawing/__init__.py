"""Pictures of programs, and the audit's web page."""
