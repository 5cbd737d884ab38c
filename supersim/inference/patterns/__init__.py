"""Summary statistics that are measured alike in field data and in simulated surveys."""
