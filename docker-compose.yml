# Neo4j for studies at neo4j://localhost:7687/NAME. See docs/neo4j.md.
#   export NEO4J_PASSWORD=...    (at least eight characters, without "/")
#   docker compose up --detach --wait
services:
  # The image logs a password that contains "/", and then restarts indefinitely.
  check-password:
    image: &image neo4j:2026.08.1-community
    network_mode: none
    environment:
      PASSWORD: "${NEO4J_PASSWORD:?set NEO4J_PASSWORD to at least eight characters, without /}"
    entrypoint:
      - sh
      - -c
      - |
        case "$$PASSWORD" in */*) ;; ????????*) exit 0 ;; esac
        echo 'NEO4J_PASSWORD must have at least eight characters, and no "/".' >&2
        exit 1

  neo4j:
    image: *image
    restart: unless-stopped
    depends_on:
      check-password:
        condition: service_completed_successfully
    # An upgrade needs a clean shutdown, whose checkpoint can exceed the default of 10 seconds.
    stop_grace_period: 2m
    ports:
      - "127.0.0.1:7474:7474"
      - "127.0.0.1:7687:7687"
    environment:
      NEO4J_AUTH: "neo4j/${NEO4J_PASSWORD}"
      NEO4J_server_memory_heap_max__size: 2G
      NEO4J_server_memory_pagecache_size: 2G
      # Old transaction logs would retain the profiles of erased accounts.
      NEO4J_db_tx__log_rotation_retention__policy: keep_none
      # These services are on by default, and contact other hosts.
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_dbms_fleet__manager_enabled: "false"
      NEO4J_server_fleet__discovery_enabled: "false"
    volumes:
      - neo4j-data:/data
    healthcheck:
      test: ["CMD-SHELL", "wget --quiet --spider http://localhost:7474"]
      interval: 5s
      retries: 30

volumes:
  neo4j-data:
