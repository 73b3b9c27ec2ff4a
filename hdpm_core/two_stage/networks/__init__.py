"""The box head: a proposal network and a refiner, their losses and their training."""
