# After docker-compose.yml: guards. Put policy.toml into ./policy, and the provider's key into ./anthropic.key.
services:
  sink:
    environment:
      SEAMWITNESS_POLICY: /policy/policy.toml
    volumes:
      # The folder, since an editor replaces the file, and a mount of that would keep the old one.
      - ${SEAMWITNESS_POLICY_DIR:-./policy}:/policy:ro

  proxy:
    secrets: [anthropic_key] # At /run/secrets/anthropic_key, for a [[key]] rule.

secrets:
  anthropic_key:
    file: ${ANTHROPIC_KEY_FILE:-./anthropic.key} # The containers' user must be able to read it.
