"""`horde bench`: the engine and a batched NumPy baseline, side by side."""
