# Two replicas behind nginx, a watcher and PostgreSQL. See docs/deploy.md.
name: labcue

x-labcue: &labcue
  image: labcue
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  environment:
    LABCUE_DATABASE__URL: postgresql://labcue:${POSTGRES_PASSWORD:?set it, in letters and digits}@db/labcue
  env_file: [{ path: secrets.env, required: false }]
  volumes: ["./site:/labcue:ro"]
  depends_on:
    db: { condition: service_healthy }

services:
  cds-a: *labcue
  cds-b: *labcue
  watch:
    <<: *labcue
    command: [watch, --port, "8081"]
    # For HL7 v2, with `hl7.port` and `hl7.senders` in the settings.
    # ports: ["2575:2575"]
  proxy:
    image: nginx:stable
    restart: unless-stopped
    ports: ["443:443"]
    tmpfs: [/var/cache/nginx]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro", "./tls:/etc/nginx/tls:ro"]
    depends_on:
      cds-a: { condition: service_started, restart: true }
      cds-b: { condition: service_started, restart: true }
  db:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: labcue
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it, in letters and digits}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, labcue]
      interval: 2s
      retries: 30

volumes:
  data:
