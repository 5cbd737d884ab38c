"""A diffusion model of a world's maps."""
