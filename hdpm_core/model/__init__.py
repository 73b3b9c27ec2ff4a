"""What every detector offers: `Model`, the `Tree`, and the `Detector` that fits and stores them."""
