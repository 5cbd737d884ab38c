"""The diffusion renderer and its student."""
