"""The result files, their migrations, and their mirror in MLflow."""
