{{- if not .Values.certManager.enabled }}
apiVersion: v1
kind: Secret
metadata:
  # The server fills it in.
  name: poolguard-tls
  {{- include "poolguard.metadata" . | nindent 2 }}
type: Opaque
{{- else }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: poolguard-root
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: poolguard-ca
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: poolguard CA
  duration: 87600h
  secretName: poolguard-ca
  # With the same key, a renewed CA still vouches for the certificate being served.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: poolguard-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: poolguard
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  ca: {secretName: poolguard-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: poolguard
  {{- include "poolguard.metadata" . | nindent 2 }}
spec:
  dnsNames: [poolguard.{{ include "poolguard.namespace" . | trimAll "\"" }}.svc]
  secretName: poolguard-issued-tls
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: poolguard}
{{- end }}
{{- with .Values.clientCA }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: poolguard-client-ca
  {{- include "poolguard.metadata" $ | nindent 2 }}
data:
  ca.crt: {{ toJson . }}
{{- end }}
