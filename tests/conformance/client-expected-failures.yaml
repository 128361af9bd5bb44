# Optional extensions, which no revision requires. toolmux logs in as a person, by the authorization
# code flow, and sends bearer tokens.
client:
  # Grants for a machine or a workload, with no person
  - auth/client-credentials-basic
  - auth/client-credentials-jwt
  - auth/wif-jwt-bearer
  # Token exchange through a company's identity provider
  - auth/enterprise-managed-authorization
  # Tokens that are bound to a key
  - auth/dpop
  - auth/dpop-nonce
