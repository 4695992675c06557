-- Three databases, since Optuna and MLflow each keep a table named alembic_version.
CREATE DATABASE optuna;
CREATE DATABASE mlflow;
CREATE DATABASE mlflow_auth;
