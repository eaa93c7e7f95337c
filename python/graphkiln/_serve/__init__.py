"""`graphkiln serve`: one process speaks HTTP and forms batches, and Ray Serve's replicas run them."""
