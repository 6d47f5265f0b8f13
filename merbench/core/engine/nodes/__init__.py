"""The nodes of a pipeline's graph. Each knows how its kind of method is called, and checks what comes back."""
