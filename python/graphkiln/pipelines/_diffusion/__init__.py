"""Pictures from Stable Diffusion models."""
