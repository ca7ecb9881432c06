# Makes the Secret fiber-caller: the key by which fiberd knows a namespace's gateways.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fiber-caller
spec:
  secretName: fiber-caller
  commonName: fiber-gateway
  issuerRef: {kind: ClusterIssuer, name: fiberd-ca}
  usages: [client auth]
  duration: 2160h
  # Every grant names this key, so a new one would replace every home.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
