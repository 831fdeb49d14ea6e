"""The shape and the cost of every op, as expressions over the open dimensions of the inputs."""
