# A team's servers on one GPU machine. See docs/scale.md; the secrets come from .env and have no defaults.
name: cholec-search

x-node: &node
  build: .
  image: cholec-search:local
  init: true
  shm_size: 1gb

x-ray-environment: &ray-environment
  RAY_AUTH_MODE: token
  RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0"  # for the health check; see search/node.py
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in .env}

x-gpus: &gpus
  resources:
    reservations:
      devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: cholec
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cholec]
      interval: 5s
      retries: 20

  mlflow:
    <<: *node
    command: [bash, /opt/cholec-search/deploy/mlflow.sh]
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      POSTGRES_URL: postgresql+psycopg2://cholec:${POSTGRES_PASSWORD}@postgres
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?set it in .env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?set it in .env}
      MLFLOW_BIND: 0.0.0.0
      MLFLOW_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
      MLFLOW_ARTIFACTS: /artifacts
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["artifacts:/artifacts"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5000/health')"]
      interval: 10s
      start_period: 60s

  ray-head:
    <<: *node
    command: [python, -m, search.node, head, --num-cpus, "0", --num-gpus, "0"]
    restart: unless-stopped
    # Commands run here, with `docker compose exec ray-head cholec ...`: a driver must be on a node of its cluster.
    depends_on:
      mlflow: {condition: service_healthy}
    environment:
      <<: *ray-environment
      RAY_ADDRESS: ray-head:6379
      CHOLEC_STORAGE_URL: postgresql+psycopg2://cholec:${POSTGRES_PASSWORD}@postgres/optuna
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: admin
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD}
    volumes:
      - workspace:/workspace
      - ${CHOLEC_DATA:?set it in .env}:/data:ro
    deploy: *gpus  # for `test`, `predict` and dry runs, which work in their own process
    healthcheck: &ray-health
      test: [CMD, ray, health-check, --address, "ray-head:6379"]
      interval: 20s
      timeout: 20s
      start_period: 60s

  ray-worker:
    <<: *node
    command: [python, -m, search.node, worker]
    restart: unless-stopped
    depends_on:
      ray-head: {condition: service_healthy}
    environment:
      <<: *ray-environment
      RAY_ADDRESS: ray-head:6379
    volumes: ["workspace:/workspace"]
    healthcheck: *ray-health
    deploy: *gpus

volumes:
  postgres:
  artifacts:
  workspace:
