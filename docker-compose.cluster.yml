# The many-machines shape, shown on one: API replicas and workers that share only PostgreSQL, Redis and an S3 store.
#
#   echo "LABELFLIP_API_KEYS=default:$(openssl rand -hex 32)" >> .env
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 32)" >> .env
#   echo "AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 32)" >> .env
#   docker compose -f docker-compose.yml -f docker-compose.cluster.yml up --detach
#
# Each replica gets a free loopback port, which `docker compose ps` shows. Across real machines, run the same image
# with the same settings, pointed at your own database and bucket.

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-labelflip}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?Put AWS_SECRET_ACCESS_KEY in .env}

x-s3: &s3
  <<: *credentials
  AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-http://s3:8333}
  AWS_DEFAULT_REGION: ${AWS_DEFAULT_REGION:-us-east-1}

x-labelflip: &labelflip
  environment:
    <<: *s3
    LABELFLIP_API_KEYS: ${LABELFLIP_API_KEYS:?Put LABELFLIP_API_KEYS=name:secret in .env}
    LABELFLIP_DATABASE_URL: ${LABELFLIP_DATABASE_URL:-postgresql://labelflip:${POSTGRES_PASSWORD}@postgres:5432/labelflip}
    LABELFLIP_STORAGE_URL: ${LABELFLIP_STORAGE_URL:-s3://labelflip/files}
  deploy: {replicas: 2}
  depends_on:
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

x-checks: &checks
  interval: 10s
  timeout: 5s
  start_period: 60s

services:
  api:
    <<: *labelflip
    volumes: !reset []
    ports: !override ["127.0.0.1::8000"]

  worker:
    <<: *labelflip
    volumes: !reset []

  postgres:
    image: postgres:17.6-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: labelflip
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
    volumes: ["records:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, labelflip]

  # Of the store's ports only S3's checks credentials, and it cannot be opened without the one that grants them.
  # So the store listens on loopback alone, and this passes that one port on.
  s3:
    image: alpine/socat:1.8.0.3
    command: ["TCP4-LISTEN:8333,bind=0.0.0.0,fork,reuseaddr,nodelay,backlog=128", "TCP4:127.0.0.1:8334,nodelay"]
    init: true
    restart: unless-stopped

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    network_mode: service:s3
    command: [server, -dir=/data, -ip=127.0.0.1, -master.telemetry=false, -master.volumeSizeLimitMB=1024,
              -master.volumePreallocate=false, -volume.max=0,
              -s3, -s3.ip.bind=127.0.0.1, -s3.port=8334, -s3.port.iceberg=0]
    restart: unless-stopped
    environment: *credentials
    volumes: ["objects:/data"]
    healthcheck:
      <<: *checks
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8334/healthz"]

  bucket:
    build: .
    pull_policy: build
    command: [python, -c, "import s3fs; s3 = s3fs.S3FileSystem(); s3.exists('labelflip') or s3.mkdir('labelflip')"]
    environment: *s3
    depends_on:
      seaweedfs: {condition: service_healthy}

volumes:
  records:
  objects:
