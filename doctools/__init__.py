"""Writes the generated parts of docs/. Run each module by `python -m`, from the root."""
