"""MLflow's runs, which mirror the record, and its UI."""
