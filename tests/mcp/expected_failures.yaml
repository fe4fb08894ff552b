# Only what is unsupported on purpose. docs/mcp.md gives the reasons.
client:
  - auth/client-credentials-jwt
  - auth/wif-jwt-bearer
  - auth/enterprise-managed-authorization
  - auth/dpop
  - auth/dpop-nonce
