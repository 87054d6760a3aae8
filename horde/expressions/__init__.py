"""The expression language: parsed into terms, and evaluated as one shared graph."""
