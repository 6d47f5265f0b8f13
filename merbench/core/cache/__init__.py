"""Keys, digests of code and content, the record of what a method used, and the store."""
