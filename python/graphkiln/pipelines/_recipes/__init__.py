"""What to export of each kind of model. The names of inputs and outputs follow Optimum's."""
