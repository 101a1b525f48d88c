"""What an identity folder holds, and the names in its certificates."""

KEY, CERTIFICATE, AUTHORITY = "key.pem", "cert.pem", "ca.pem"

# Nannies know the head by this name, so its address may change. It is never looked up.
HEAD_NAME = "head.muster.invalid"
