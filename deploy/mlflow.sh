#!/usr/bin/env bash
# An MLflow server with a login, PostgreSQL behind it, and artifacts passed through it.
set -euo pipefail
: "${POSTGRES_URL:?}" "${MLFLOW_AUTH_ADMIN_PASSWORD:?}" "${MLFLOW_FLASK_SERVER_SECRET_KEY:?}"
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
export MLFLOW_ENABLE_AI_GATEWAY=false
# In the environment, not on the command line, where every user of the machine could read the password.
export MLFLOW_BACKEND_STORE_URI=$POSTGRES_URL/mlflow
MLFLOW_AUTH_CONFIG_PATH=$(mktemp)
export MLFLOW_AUTH_CONFIG_PATH
cat >"$MLFLOW_AUTH_CONFIG_PATH" <<EOF
[mlflow]
default_permission = READ
database_uri = ${POSTGRES_URL//%/%%}/mlflow_auth
admin_username = admin
# Or each request would hash the password anew. With one worker, a changed password still takes effect at once.
auth_cache_ttl_seconds = 60
authorization_function = mlflow.server.auth:authenticate_request_basic_auth
EOF
exec mlflow server --app-name basic-auth --workers 1 \
  --host "${MLFLOW_BIND:-127.0.0.1}" --port "${MLFLOW_PORT:-5000}" \
  --allowed-hosts "${MLFLOW_HOSTS:-localhost:*,127.0.0.1:*}" \
  --artifacts-destination "${MLFLOW_ARTIFACTS:?}"
