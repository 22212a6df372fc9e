"""Times packtool beside its peers. Run with `scripts/bench`."""
