"""Captures programs from live Paddle: the hooks into it, and the translation of its calls into catalog ops."""
