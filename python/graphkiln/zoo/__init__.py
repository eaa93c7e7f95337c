"""The model zoo: `python -m graphkiln.zoo generate` makes test cases from real data, and `test` runs them."""
