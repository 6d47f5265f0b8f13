"""What the stages pass along, the errors, and the plain helpers that every layer uses."""
