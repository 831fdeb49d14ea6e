"""PIR JSON, as Paddle 3 saves it."""
