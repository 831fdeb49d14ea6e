"""ProgramDesc, the protobuf format of Paddle 1 and 2."""
