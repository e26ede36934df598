"""MLflow's models."""
