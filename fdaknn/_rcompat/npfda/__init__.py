"""npfda's functions, which `fdaknn.npfda` exports."""
