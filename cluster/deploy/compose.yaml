# PANEL=/srv/panel docker compose -f cluster/deploy/compose.yaml run --rm nightly
# No port is published: whoever reaches a scheduler can run code on its workers.
name: hpe

x-hpe: &hpe
  image: hpe
  pull_policy: never
  init: true
  volumes:
    - ${PANEL:?the folder with recordings.csv, ads.csv and the videos}:/panel

services:
  scheduler:
    <<: *hpe
    # Only this service builds the image. Three builds of one tag would race.
    build:
      context: ../..
      dockerfile: cluster/deploy/Dockerfile
    command: dask scheduler --no-dashboard
    volumes: []
  worker:
    <<: *hpe
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 3GiB --no-dashboard
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: ${WORKERS:-4}
  nightly:
    <<: *hpe
    command: >-
      hpe run /panel/recordings.csv --ads /panel/ads.csv --out /panel/store
      --scheduler tcp://scheduler:8786
    depends_on: [worker]

networks:
  default:
    internal: true
