# After standalone.yml: TLS on the proxy's port too, which hides the runs' tokens.
services:
  proxy:
    environment:
      SEAMWITNESS_PROXY_TLS_CERT: /data/ca/tls.pem

  api:
    environment:
      SEAMWITNESS_PROXY_ADDRESS: https://${SIDECAR_HOST:?set it to this host's name}:8080
