"""Field data, and how they are matched to a model so that any world can be sampled alike."""
