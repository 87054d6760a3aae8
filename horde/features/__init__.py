"""Feature lists, and the kernel that turns signals into feature vectors."""
