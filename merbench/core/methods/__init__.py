"""What a method is: its hook, its interface, what it declares, and its parameters."""
