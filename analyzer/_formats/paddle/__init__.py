"""What Paddle's two formats share."""
