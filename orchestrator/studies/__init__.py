"""Many runs at once: sweeps, and the figures of the two papers."""
