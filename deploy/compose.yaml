# Open WebUI -> toolmux -> Ollama. The first start needs webui.env: see docs/deploy.md.
name: toolmux

services:
  toolmux:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      TOOLMUX_UPSTREAM: http://ollama:11434/v1
    ports:
      - 127.0.0.1:8665:8665
    volumes:
      - config:/config
      - state:/state
      - cache:/cache
    depends_on:
      - ollama
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    # Requests under way finish before the servers stop.
    stop_grace_period: 30s
    restart: unless-stopped

  # Ollama asks for no key, so it has no port on the host.
  ollama:
    image: ollama/ollama
    environment:
      # Tool definitions and results soon fill a small context.
      OLLAMA_CONTEXT_LENGTH: "16384"
    volumes:
      - ollama:/root/.ollama
    restart: unless-stopped

  webui:
    image: ghcr.io/open-webui/open-webui:v0.12.4
    # WEBUI_SECRET_KEY, and an app key of toolmux as OPENAI_API_KEY.
    env_file: webui.env
    environment:
      OPENAI_API_BASE_URL: http://toolmux:8665/v1
      # Otherwise each model is listed a second time, without the tools.
      ENABLE_OLLAMA_API: "false"
      # Adds the chat's id to each request, which tells conversations apart.
      ENABLE_FORWARD_USER_INFO_HEADERS: "true"
      # Its own tools would take over half of the model's context.
      DEFAULT_MODEL_METADATA: '{"capabilities": {"builtin_tools": false}}'
    ports:
      - 127.0.0.1:3000:8080
    volumes:
      - webui:/app/backend/data
    depends_on:
      toolmux:
        condition: service_healthy
    restart: unless-stopped

volumes:
  config:
  state:
  cache:
  ollama:
  webui:
