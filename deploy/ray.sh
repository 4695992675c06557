#!/usr/bin/env bash
# Usage: ray.sh head|worker [more options of `ray start`]. One Ray node, with a token and without calls to the outside.
# NODE_IP is this machine's address as the other nodes reach it. A worker joins RAY_ADDRESS.
set -euo pipefail
: "${RAY_AUTH_TOKEN:?}"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
# Without this file in its home, Ray asks the cloud metadata addresses where it runs.
HOME=$(mktemp -d)
echo '{}' >"$HOME/ray_bootstrap_config.yaml"
case ${1:-} in
  head) role=(--head --port "${RAY_PORT:-6379}" --include-dashboard false) ;;
  worker) role=(--address "${RAY_ADDRESS:?}") ;;
  *) echo "usage: $0 head|worker" >&2 && exit 2 ;;
esac
exec ray start --block --disable-usage-stats --node-ip-address "${NODE_IP:-$(hostname -i | cut -d' ' -f1)}" \
  --object-store-memory 200000000 "${role[@]}" "${@:2}"
